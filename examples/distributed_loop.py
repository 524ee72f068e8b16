"""Compiled constraints in your own DistributedDataParallel loop, on the CPU.

Run it with:
    torchrun --standalone --nproc-per-node 2 examples/distributed_loop.py
"""

import torch
import torch.distributed as dist
from sklearn.datasets import load_iris
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import dclk


def train(net, X, circuits, rank, world_size, epochs=30):
    expert = dclk.ExpertLoss(circuits)  # a sum, so that shards of any sizes add up
    optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
    for epoch in range(epochs):
        alike = torch.Generator().manual_seed(epoch)  # every rank must shuffle in the same way
        for batch in expert.batches(33, True, alike, rank=rank, world_size=world_size):
            # A shard may be empty. Its loss is then 0, and its rank still takes the step.
            loss = expert(logits=net(X[batch.points]), batch=batch)
            optimizer.zero_grad()
            (world_size * loss).backward()  # DDP averages the gradients; this makes it a sum
            optimizer.step()


def main():
    iris = load_iris()
    X = torch.tensor(iris.data - iris.data.mean(0), dtype=torch.float32)
    circuits = dclk.simulate.pairs(iris.target, 100, random_state=0)
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 3))
    train(DistributedDataParallel(net), X, circuits, dist.get_rank(), dist.get_world_size())
    if dist.get_rank() == 0:
        held = circuits.satisfied(net(X).argmax(1).numpy()).sum()
        print(f"{held} of {len(circuits)} simulated pairs hold")


if __name__ == "__main__":
    dist.init_process_group("gloo")
    main()
    dist.destroy_process_group()
