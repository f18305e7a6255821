// Shapes and materials with virtual functions. ray_tracer.py builds the objects.

__device__ double3 operator+(double3 a, double3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ double3 operator-(double3 a, double3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ double3 operator*(double s, double3 a) { return {s * a.x, s * a.y, s * a.z}; }
__device__ double dot(double3 a, double3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ double3 unit(double3 a) { return 1 / sqrt(dot(a, a)) * a; }

constexpr double nearest = 1e-6, farthest = 1e30;

struct Ray {
    double3 origin, direction;
};

struct Material {
    __device__ virtual double3 colour_at(double3 point) const = 0;
    __device__ virtual double reflectance() const { return 0; }
};

struct Matte : Material {
    double3 colour;
    __device__ double3 colour_at(double3) const override { return colour; }
};

struct Glossy : Matte {
    double shine;
    __device__ double reflectance() const override { return shine; }
};

struct Checks : Material {
    const Material *even, *odd;
    __device__ double3 colour_at(double3 point) const override {
        return (long(floor(point.x) + floor(point.z)) & 1 ? odd : even)->colour_at(point);
    }
};

struct Hit {
    double distance = farthest;
    double3 normal;
    const Material* material = nullptr;
};

struct Shape {
    // Changes `hit` if the ray meets this shape sooner.
    __device__ virtual void meet(const Ray& ray, Hit& hit) const = 0;
};

struct Sphere : Shape {
    double3 centre;
    double radius;
    const Material* material;
    __device__ void meet(const Ray& ray, Hit& hit) const override {
        double3 offset = ray.origin - centre;
        double along = dot(offset, ray.direction);
        double square = along * along - dot(offset, offset) + radius * radius;
        if (square < 0) return;
        double distance = -along - sqrt(square);
        if (distance > nearest && distance < hit.distance)
            hit = {distance, 1 / radius * (offset + distance * ray.direction), material};
    }
};

struct Plane : Shape {
    double3 point, normal;
    const Material* material;
    __device__ void meet(const Ray& ray, Hit& hit) const override {
        double distance = dot(point - ray.origin, normal) / dot(ray.direction, normal);
        if (distance > nearest && distance < hit.distance) hit = {distance, normal, material};
    }
};

struct Group : Shape {
    cf::span<const Shape*> members;
    double3 shift;
    __device__ void meet(const Ray& ray, Hit& hit) const override {
        for (const Shape* member : members) member->meet({ray.origin - shift, ray.direction}, hit);
    }
};

struct Scene {
    const Shape* world;
    double3 eye, sun, sky;
    int bounces;
};

__global__ void render(const Scene& scene, cf::ndspan<double3, 2> image) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int height = image.extent(0), width = image.extent(1);
    if (x >= width || y >= height) return;

    double3 through = {(x + 0.5 - width / 2.0) / height, (height / 2.0 - y - 0.5) / height, -1};
    Ray ray = {scene.eye, unit(through)};
    double3 colour = {};
    double share = 1;
    for (int bounce = 0; bounce <= scene.bounces && share > 0; bounce++) {
        Hit hit, shadow;
        scene.world->meet(ray, hit);
        if (!hit.material) {
            colour = colour + share * scene.sky;
            break;
        }
        double3 point = ray.origin + hit.distance * ray.direction;
        scene.world->meet({point, scene.sun}, shadow);
        double light = 0.2 + (shadow.material ? 0 : 0.8 * fmax(0.0, dot(hit.normal, scene.sun)));
        double shine = hit.material->reflectance();
        colour = colour + share * (1 - shine) * light * hit.material->colour_at(point);
        share *= shine;
        ray = {point, ray.direction - 2 * dot(ray.direction, hit.normal) * hit.normal};
    }
    image(y, x) = colour;
}
