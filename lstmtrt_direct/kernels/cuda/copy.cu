// Strided copies of up to three axes, several in one launch. They do what would otherwise take a TensorRT plan that
// computes nothing, and they move a pool's state.

struct Side {
  void* data;
  unsigned strides[3];
  const long long* rows;  // if not null, the indices to use on the first axis

  template <class T>
  __device__ T& at(unsigned i, unsigned j, unsigned k) const {
    return ((T*)data)[(rows ? rows[i] : i) * strides[0] + j * strides[1] + k * strides[2]];
  }
};

struct Copy {
  Side target, source;
  unsigned shape[3];
  int item_bytes;
};

struct Copies { Copy each[16]; };

template <class T>
__device__ void copy_items(const Copy& copy) {
  const unsigned inner = copy.shape[2], middle = copy.shape[1];
  const unsigned long long count = (unsigned long long)copy.shape[0] * middle * inner;
  for (unsigned long long n = blockIdx.x * blockDim.x + threadIdx.x; n < count; n += gridDim.x * blockDim.x) {
    const unsigned k = (unsigned)n % inner, j = (unsigned)n / inner % middle, i = (unsigned)n / inner / middle;
    copy.target.at<T>(i, j, k) = copy.source.at<T>(i, j, k);
  }
}

extern "C" __global__ void copy_strided(const __grid_constant__ Copies copies) {
  const Copy& copy = copies.each[blockIdx.y];
  if (copy.item_bytes == 16) copy_items<uint4>(copy);
  else if (copy.item_bytes == 4) copy_items<unsigned>(copy);
  else copy_items<unsigned char>(copy);
}
