// The labels of keypoints in a crop, with their weights. One block serves one keypoint and writes
// all of its values, so the output needs no clearing.

// Cells are chosen in double precision, as on the host.
extern "C" __global__ void draw_heatmaps(const float* points, float* maps, float* weights,
                                         int width, int height, int udp, double stride_x,
                                         double stride_y, double sigma) {
    const float* point = points + 3 * (long long)blockIdx.x;
    const double at_x = point[0] / stride_x, at_y = point[1] / stride_y;
    const double mu_x = trunc(at_x + 0.5), mu_y = trunc(at_y + 0.5);
    const float off_x = udp ? (float)(at_x - mu_x) : 0.0f, off_y = udp ? (float)(at_y - mu_y) : 0.0f;
    const double left = trunc(mu_x - 3 * sigma), right = trunc(mu_x + 3 * sigma + 1);
    const double top = trunc(mu_y - 3 * sigma), bottom = trunc(mu_y + 3 * sigma + 1);
    const bool drawn = point[2] > 0.0f && left < width && top < height && right >= 0 && bottom >= 0;
    if (threadIdx.x == 0) weights[blockIdx.x] = drawn ? 1.0f : 0.0f;

    // An empty patch for a keypoint that is not drawn, whose position may not fit an int.
    const int x0 = drawn ? (int)left : 0, x1 = drawn ? (int)right : 0;
    const int y0 = drawn ? (int)top : 0, y1 = drawn ? (int)bottom : 0;
    const int peak = (int)floor(3 * sigma + 0.5);
    const float spread = (float)(2 * sigma * sigma);
    float* map = maps + (long long)blockIdx.x * width * height;
    for (int cell = threadIdx.x; cell < width * height; cell += blockDim.x) {
        const int x = cell % width, y = cell / width;
        const float dx = x - x0 - peak - off_x, dy = y - y0 - peak - off_y;
        const bool inside = x >= x0 && x < x1 && y >= y0 && y < y1;
        map[cell] = inside ? expf(-(dx * dx + dy * dy) / spread) : 0.0f;
    }
}

extern "C" __global__ void draw_simcc(const float* points, float* bins_x, float* bins_y,
                                      float* weights, int width, int height, float split_ratio,
                                      float sigma_x, float sigma_y, float peak_x, float peak_y) {
    const float* point = points + 3 * (long long)blockIdx.x;
    const float mu_x = rintf(point[0] * split_ratio), mu_y = rintf(point[1] * split_ratio);
    const bool drawn = point[2] > 0.0f && mu_x - 3 * sigma_x < width && mu_y - 3 * sigma_y < height &&
                       mu_x + 3 * sigma_x + 1 >= 0 && mu_y + 3 * sigma_y + 1 >= 0;
    if (threadIdx.x == 0) weights[blockIdx.x] = drawn ? 1.0f : 0.0f;
    for (int i = threadIdx.x; i < width + height; i += blockDim.x) {
        const bool is_x = i < width;
        const float distance = is_x ? (i - mu_x) / sigma_x : (i - width - mu_y) / sigma_y;
        float* bin = is_x ? bins_x + (long long)blockIdx.x * width + i
                          : bins_y + (long long)blockIdx.x * height + i - width;
        *bin = drawn ? (is_x ? peak_x : peak_y) * expf(-distance * distance / 2) : 0.0f;
    }
}

extern "C" __global__ void write_shares(const float* points, float* shares, float* weights,
                                        float width, float height) {
    if (threadIdx.x > 0) return;
    const float* point = points + 3 * (long long)blockIdx.x;
    const bool inside = point[0] >= 0 && point[1] >= 0 && point[0] <= width - 1 && point[1] <= height - 1;
    weights[blockIdx.x] = point[2] > 0.0f && inside ? 1.0f : 0.0f;
    shares[2 * blockIdx.x] = point[0] / width, shares[2 * blockIdx.x + 1] = point[1] / height;
}

extern "C" __global__ void multiply_axes(const float* along_x, const float* along_y, float* maps,
                                         int width, int height) {
    const long long map = blockIdx.x;
    for (int cell = threadIdx.x; cell < width * height; cell += blockDim.x)
        maps[map * width * height + cell] =
            along_y[map * height + cell / width] * along_x[map * width + cell % width];
}
