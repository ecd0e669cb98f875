"""A plain PyTorch loop on a store: `python own_loop.py data/demo`."""

import sys

import torch
from torch.utils.data import DataLoader

from affectflow import open_store

store = open_store(sys.argv[1])
print(store.to_pandas(["id", "label", "split", "words"]).head())

train = store.dataset("train")
model = torch.nn.Linear(len(store.names("text")), 1)
optimiser = torch.optim.Adam(model.parameters(), 1e-2)
for epoch in range(5):
    for batch in DataLoader(train, batch_size=16, shuffle=True, collate_fn=train.collate):
        words = batch["text_valid"].sum(1, keepdim=True).clamp(min=1)
        loss = (model(batch["text"].sum(1) / words)[:, 0] - batch["label"]).abs().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    print(f"epoch {epoch}: loss {loss.item():.3f}")
