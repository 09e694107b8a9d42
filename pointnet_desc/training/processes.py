"""This process's place among those that torchrun started."""

import os
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Processes:
    rank: int
    local_rank: int
    count: int
    local_count: int
    """On this machine."""

    @classmethod
    def here(cls) -> Self:
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return cls(0, 0, 1, 1)
        return cls(*(int(os.environ[name]) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")))

    @property
    def writes(self) -> bool:
        return self.rank == 0
