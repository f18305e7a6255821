from cuferry._packing.plan.builder import Plan
from cuferry._packing.storage.image import Image

def simple_image(plan: Plan, value: object) -> tuple[Image, int] | None: ...
