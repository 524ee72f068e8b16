"""From a file's bytes to a table or an array. `dclk.data.reading` chooses the reader."""
