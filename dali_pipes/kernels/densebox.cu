// Labels the score grid of each search crop with its one box. One block serves one sample and
// writes every point, so the outputs need no clearing. The arithmetic is that of the host.

extern "C" __global__ void label_densebox(const float* boxes, const long long* negative,
                                          float* classes, float* centreness, float* regression,
                                          int size, int offset, int stride) {
    const float* box = boxes + 4 * (long long)blockIdx.x;
    const float foreground = negative[blockIdx.x] ? 0.0f : 1.0f;
    for (int point = threadIdx.x; point < size * size; point += blockDim.x) {
        const float x = offset + point % size * stride, y = offset + point / size * stride;
        const float l = x - box[0], t = y - box[1], r = box[2] - x, b = box[3] - y;
        const bool inside = l > 0.0f && t > 0.0f && r > 0.0f && b > 0.0f;
        const float nearest = fminf(l, r) * fminf(t, b), farthest = fmaxf(l, r) * fmaxf(t, b);
        const long long at = (long long)blockIdx.x * size * size + point;
        classes[at] = inside ? foreground : foreground - 1.0f;
        centreness[at] = inside ? sqrtf(nearest / (farthest + 1e-5f)) : 0.0f;
        for (int k = 0; k < 4; ++k) regression[4 * at + k] = inside ? box[k] : 0.0f;
    }
}
