"""
DisPLoss in a plain PyTorch loop
================================

The penalty needs neither skorch's loop nor scikit-learn: normalise the bottleneck, and add two
terms to your loss. Here it drives apart the features of rows that share a private class and
differ in their target. The data is synthetic.
"""

import matplotlib.pyplot as plt
import torch
from torch import nn

from privsub.deep import DisPLoss, TanhNormalize

torch.manual_seed(0)
target, private = torch.randint(4, (2000,)), torch.randint(3, (2000,))
X = torch.randn(4, 20)[target] + 2 * torch.randn(3, 20)[private] + torch.randn(2000, 20)


def train(gamma):
    torch.manual_seed(0)
    encoder = nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 16), TanhNormalize())
    head = nn.Linear(16, 4)
    penalty = DisPLoss(n_targets=4, n_private=3, n_features=16)
    optimizer = torch.optim.AdamW([*encoder.parameters(), *head.parameters()], lr=3e-3)
    curves = []
    for _ in range(15):
        for rows in torch.randperm(len(X)).split(100):
            v_hat = encoder(X[rows])
            task_loss = nn.functional.cross_entropy(8 * head(v_hat), target[rows])
            r_mem, r_batch = penalty(v_hat, target[rows], private[rows])
            optimizer.zero_grad()
            (task_loss + gamma * (r_mem + r_batch)).backward()
            optimizer.step()
            curves.append([task_loss.item(), r_mem.item(), r_batch.item()])
    return torch.tensor(curves).T


figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
for gamma in (0, 0.5):
    titles = ("cross-entropy", "$R_{mem}$", "$R_{batch}$")
    for ax, title, curve in zip(axes, titles, train(gamma), strict=True):
        ax.plot(curve, label=f"gamma = {gamma}")
        ax.set(title=title, xlabel="step")
axes[0].legend()
plt.show()
