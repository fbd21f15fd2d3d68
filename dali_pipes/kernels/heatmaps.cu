// Draws one Gaussian map per keypoint, and its weight. One block serves one map and writes every
// cell, so the output needs no clearing. Cells are chosen in double precision, as on the host.

extern "C" __global__ void draw_heatmaps(const float* points, float* maps, float* weights,
                                         int width, int height, int stride_x, int stride_y,
                                         double sigma) {
    const float* point = points + 3 * (long long)blockIdx.x;
    const double mu_x = trunc((double)point[0] / stride_x + 0.5);
    const double mu_y = trunc((double)point[1] / stride_y + 0.5);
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
        const float dx = x - x0 - peak, dy = y - y0 - peak;
        const bool inside = x >= x0 && x < x1 && y >= y0 && y < y1;
        map[cell] = inside ? expf(-(dx * dx + dy * dy) / spread) : 0.0f;
    }
}
