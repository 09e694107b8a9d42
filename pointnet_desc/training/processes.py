"""This process's place among those that torchrun or SLURM's srun started."""

import os
from dataclasses import dataclass
from typing import Self

from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from pointnet_desc.core.errors import InputError


@dataclass(frozen=True)
class Processes:
    cluster: ClusterEnvironment
    local_count: int = 1
    """On this machine."""

    @classmethod
    def here(cls) -> Self:
        if "TORCHELASTIC_RUN_ID" in os.environ:
            return cls(TorchElasticEnvironment(), int(os.environ["LOCAL_WORLD_SIZE"]))
        # A job's script also has SLURM_NTASKS, though it runs alone. Only srun's tasks have a step.
        if (tasks := int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))) > 1:
            if tasks % (each := int(os.environ.get("SLURM_NTASKS_PER_NODE", tasks + 1))):
                raise InputError("under srun, training needs --ntasks-per-node, with that many tasks on every node")
            return cls(SLURMEnvironment(auto_requeue=False), each)
        return cls(LightningEnvironment())

    @property
    def count(self) -> int:
        return self.cluster.world_size()

    @property
    def writes(self) -> bool:
        return self.cluster.global_rank() == 0
