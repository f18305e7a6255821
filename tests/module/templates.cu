namespace ns {
template <class T>
struct Pair {
    T first, second;
};

template <typename T, int Step = 1>
__global__ void __launch_bounds__(256) scale(T* __restrict__ values, T factor) {
    values[threadIdx.x * Step] *= factor;
}
}  // namespace ns

template __global__ void ns::scale<short>(short*, short);

template <class In, class Out, int Rank>
__global__ void count(cf::ndspan<const In, Rank> in, cf::vector<Out>& out) {
    out.push_back(in.size() * sizeof(In) + Rank);
}

template <class T>
__global__ void add_pairs(const ns::Pair<T>* const* pairs, T* out) {
    *out = pairs[0]->first + pairs[1]->second;
}

template <class T, int Width>
__global__ void tile(T* values) {}
