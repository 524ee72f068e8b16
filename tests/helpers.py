import pytest
import torch

import dclk


def refusal(function, *arguments, **keywords):
    """The text of the DclkError that the call must raise."""
    with pytest.raises(dclk.DclkError) as caught:
        function(*arguments, **keywords)
    return str(caught.value)


def saved_bytes(circuits, folder):
    circuits.save(folder / "saved.dclkc")
    return (folder / "saved.dclkc").read_bytes()


def normal(*shape, seed=0, dtype=torch.float64):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def loss_and_gradient(expert, x, *, logits=False, device="cpu"):
    leaf = x.detach().clone().requires_grad_()
    loss = expert(logits=leaf.to(device)) if logits else expert(leaf.to(device))
    loss.sum().backward()
    return loss.detach().cpu(), leaf.grad
