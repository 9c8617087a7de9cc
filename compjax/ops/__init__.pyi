from .conv import ConvReLU as ConvReLU
from .conv import ConvTranspose as ConvTranspose
from .kernels import choose_kernels as choose_kernels
from .lstm import LSTM as LSTM
from .lstm import TokenLSTM as TokenLSTM
