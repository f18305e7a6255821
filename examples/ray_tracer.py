"""Build a scene of classes with virtual functions in Python, and render it in a kernel."""

import argparse
import struct
import zlib
from pathlib import Path

import numpy as np

import cuferry as cf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output", nargs="?", type=Path, default="ray_tracer.png")
parser.add_argument("--height", type=int, default=240, help="in pixels; default: %(default)s")
options = parser.parse_args()
height, width = options.height, options.height * 3 // 2

module = cf.Module.from_file(Path(__file__).with_suffix(".cu"))
Scene, Sphere, Plane, Group, Matte, Glossy, Checks = (
    module.types[name]
    for name in ("Scene", "Sphere", "Plane", "Group", "Matte", "Glossy", "Checks")
)

white, coal, red = Matte((0.9, 0.9, 0.9)), Matte((0.15, 0.15, 0.2)), Glossy((0.9, 0.15, 0.1), 0.2)
snowman = Group([Sphere((0, 0.5, 0), 0.5, white), Sphere((0, 1.25, 0), 0.3, red)])
world = Group(
    [
        Plane((0, 0, 0), (0, 1, 0), Checks(even=white, odd=coal)),
        Sphere((0.1, 1, -1), 1, Glossy((0.8, 0.85, 0.9), shine=0.8)),
        Group([snowman], shift=(-1.7, 0, 0.3)),  # one object, in two places
        Group([snowman], shift=(1.8, 0, -0.2)),
    ]
)
sun = np.array([-2, 4, 3]) / np.sqrt(29)
scene = Scene(world, eye=(0.03, 1.2, 4.5), sun=sun, sky=(0.55, 0.7, 0.95), bounces=3)

# The driver cannot tell how deep virtual calls nest, so it leaves the stack to us.
module.device.limits["stack"] = max(module.device.limits["stack"], 4096)
on_device = cf.zeros((height, width), cf.double3)
module.render.forall((width, height))(cf.upload(scene), on_device)
image = on_device.download()


def write_png(path, colours):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    pixels = np.round(255 * colours.clip(0, 1) ** (1 / 2.2)).astype(np.uint8)
    rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    body = chunk(b"IDAT", zlib.compress(rows))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + body + chunk(b"IEND", b""))


write_png(options.output, image)
print(f"device: {module.device}")
print(f"wrote {options.output}, {width} by {height}")


# The same picture by NumPy, with all rays at once.


def dot(a, b):
    return np.sum(np.multiply(a, b), axis=-1, keepdims=True)


def solids(shape, shift=(0, 0, 0)):
    if not isinstance(shape, Group):
        return [(shape, shift)]
    return [each for member in shape.members for each in solids(member, np.add(shift, shape.shift))]


def colour_at(material, points):
    if isinstance(material, Matte):
        return np.array(material.colour)
    is_odd = np.floor(points[..., ::2]).sum(axis=-1, keepdims=True) % 2 == 1
    return np.where(is_odd, colour_at(material.odd, points), colour_at(material.even, points))


def trace(origins, directions):
    """For each ray: how far it goes, and the normal, colour and shine that it meets."""
    found = [np.full((height, width, 1), np.inf), 0, 0, 0]
    for shape, shift in solids(world):
        if isinstance(shape, Plane):
            normal = np.array(shape.normal)
            distance = dot(np.add(shape.point, shift) - origins, normal) / dot(directions, normal)
        else:
            offset = origins - np.add(shape.centre, shift)
            along = dot(offset, directions)
            distance = -along - np.sqrt(along**2 - dot(offset, offset) + shape.radius**2)
            normal = (offset + distance * directions) / shape.radius
        colour = colour_at(shape.material, origins + distance * directions)
        new = distance, normal, colour, getattr(shape.material, "shine", 0)
        is_nearer = (distance > 1e-6) & (distance < found[0])
        found = [np.where(is_nearer, a, b) for a, b in zip(new, found, strict=True)]
    return found


y, x = np.mgrid[:height, :width] + 0.5
rays = np.dstack([(x - width / 2) / height, (height / 2 - y) / height, -np.ones_like(x)])
points, rays, share, expected = np.array(scene.eye), rays / np.sqrt(dot(rays, rays)), 1, 0
with np.errstate(invalid="ignore", divide="ignore"):  # a ray that misses has no distance
    for _ in range(scene.bounces + 1):
        distance, normal, colour, shine = trace(points, rays)
        is_sky = np.isinf(distance)
        points = points + np.where(is_sky, 0, distance) * rays
        light = 0.2 + 0.8 * np.isinf(trace(points, sun)[0]) * dot(normal, sun).clip(0)
        expected = expected + share * np.where(is_sky, scene.sky, (1 - shine) * light * colour)
        share, rays = share * shine, rays - 2 * dot(rays, normal) * normal

# Rounding may move a ray across an edge.
wrong = np.count_nonzero(np.abs(image - expected).max(axis=-1) > 1e-6)
if wrong > height * width // 10_000:
    raise SystemExit(f"{wrong} pixels differ from NumPy's")
print(f"matches NumPy in {height * width - wrong} of {height * width} pixels")
