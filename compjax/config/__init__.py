"""Configs, rows and presets. Nothing here imports JAX, so that `--help` is instant."""

from compjax.config.base import Config
from compjax.config.derived import config_from_json
from compjax.config.fields import Role
from compjax.config.meta import MetaConfig, meta_config
from compjax.config.options import ProcessOptions, RunOptions
from compjax.config.transfer import TransferConfig, transfer_config

__all__ = [
    "Config",
    "MetaConfig",
    "ProcessOptions",
    "Role",
    "RunOptions",
    "TransferConfig",
    "config_from_json",
    "meta_config",
    "transfer_config",
]
