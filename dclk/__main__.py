"""`python -m dclk` is `dclkc`."""

from dclk.cli.main import run

if __name__ == "__main__":
    run()
