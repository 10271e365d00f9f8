"""Makes pytorch.csv:  python pytorch.py > pytorch.csv"""

import torch

i, j = torch.arange(1.0, 41, dtype=torch.float64), torch.arange(1.0, 5, dtype=torch.float64)
x = j * torch.sin(i[:, None] * j + j**2) + torch.cos(i / 3)[:, None]
y = 3 + 8 * x[:, 0] - 3 * x[:, 2] + 5 * torch.cos(i**2)
print(f"# torch {torch.__version__}\nmixing,penalty,intercept,x0,x1,x2,x3")
for penalty in (0.2, 2.0):
    model = torch.nn.Linear(4, 1, dtype=torch.float64)
    optimiser = torch.optim.SGD([{"params": model.weight, "weight_decay": penalty}, {"params": model.bias}], lr=0.05)
    for _ in range(5000):
        optimiser.zero_grad()
        torch.nn.MSELoss()(model(x)[:, 0], y).backward()
        optimiser.step()
    print(0, penalty, *(f"{value:.12g}" for value in [*model.bias.tolist(), *model.weight[0].tolist()]), sep=",")
