"""Compiled constraints as one more loss in plain PyTorch.

Run it with:
    dclkc compile examples/iris.dclk
    python examples/own_training_loop.py examples/iris.dclkc
"""

import sys

import torch
from sklearn.datasets import load_iris
from torch import nn

import dclk

circuits = dclk.load(sys.argv[1])
expert = dclk.ExpertLoss(circuits, reduction="mean")

iris = load_iris()
X = torch.tensor(iris.data, dtype=torch.float32)
X -= X.mean(0)

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(X.shape[1], 32), nn.ReLU(), nn.Linear(32, circuits.n_clusters))
optimizer = torch.optim.Adam(net.parameters(), lr=0.01)

for _ in range(300):
    for batch in expert.batches(256, shuffle=True):
        # Any clustering loss will do. This one is soft k-means.
        S = net(X).softmax(1)
        centres = S.T @ X / S.sum(0)[:, None]
        clustering = (S * torch.cdist(X, centres).square()).sum(1).mean()
        loss = clustering + expert(logits=net(X[batch.points]), batch=batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

labels = net(X).argmax(1).numpy()
print(f"{circuits.satisfied(labels).sum()} of {len(circuits)} statements hold")
print(f"{(labels == iris.target).mean():.0%} of the flowers are in their species' cluster")
