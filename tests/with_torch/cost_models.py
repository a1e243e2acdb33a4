"""AlexNet and the ResNets, with the layer sizes that their published counts are for."""

from torch import nn


def alexnet():
    def convolution(inputs, outputs, kernel, stride=1):
        return [nn.Conv2d(inputs, outputs, kernel, stride, min(kernel // 2, 2)), nn.ReLU()]

    return nn.Sequential(
        *convolution(3, 64, 11, stride=4), nn.MaxPool2d(3, 2),
        *convolution(64, 192, 5), nn.MaxPool2d(3, 2),
        *convolution(192, 384, 3), *convolution(384, 256, 3), *convolution(256, 256, 3),
        nn.MaxPool2d(3, 2), nn.Flatten(),
        nn.Dropout(), nn.Linear(256 * 6 * 6, 4096), nn.ReLU(),
        nn.Dropout(), nn.Linear(4096, 4096), nn.ReLU(),
        nn.Linear(4096, 1000),
    )  # fmt: skip


def resnet18():
    def branch(inputs, width, stride):
        return width, [*normed(inputs, width, 3, stride), nn.ReLU(), *normed(width, width, 3)]

    return resnet(branch, [2, 2, 2, 2])


def resnet50():
    def branch(inputs, width, stride):
        return 4 * width, [
            *normed(inputs, width, 1), nn.ReLU(), *normed(width, width, 3, stride), nn.ReLU(),
            *normed(width, 4 * width, 1),
        ]  # fmt: skip

    return resnet(branch, [3, 4, 6, 3])


def normed(inputs, outputs, kernel, stride=1):
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


class Residual(nn.Module):
    def __init__(self, branch, shortcut):
        super().__init__()
        self.branch, self.shortcut = nn.Sequential(*branch), nn.Sequential(*shortcut)

    def forward(self, x):
        return (self.branch(x) + self.shortcut(x)).relu()


def resnet(make_branch, depths):
    layers, inputs = [*normed(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for stage, depth in enumerate(depths):
        for block in range(depth):
            stride = 2 if stage and not block else 1
            outputs, branch = make_branch(inputs, 64 << stage, stride)
            shortcut = normed(inputs, outputs, 1, stride) if inputs != outputs else []
            layers.append(Residual(branch, shortcut))
            inputs = outputs
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))
