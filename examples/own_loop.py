"""A plain PyTorch loop that predicts a store's scores from its text: `python own_loop.py data/demo`."""

import sys

import torch
from torch.utils.data import DataLoader

from affectflow import open_store

torch.manual_seed(0)
store = open_store(sys.argv[1])
print(store.to_pandas(["id", "label", "split", "words"]).head())

train, test = store.dataset("train", fold=0), store.dataset("test", fold=0)
model = torch.nn.Linear(len(store.names("text")), 1)
optimiser = torch.optim.Adam(model.parameters(), 1e-3)


def errors(batch: dict[str, torch.Tensor]) -> torch.Tensor:
    words = batch["text_valid"].sum(1, keepdim=True).clamp(min=1)
    return (model(batch["text"].sum(1) / words)[:, 0] - batch["label"]).abs()


for _ in range(20):
    for batch in DataLoader(train, batch_size=16, shuffle=True, collate_fn=train.collate):
        optimiser.zero_grad()
        errors(batch).mean().backward()
        optimiser.step()

with torch.no_grad():
    found = [errors(batch) for batch in DataLoader(test, batch_size=16, collate_fn=test.collate)]
print(f"Test MAE: {torch.cat(found).mean():.3f}")
