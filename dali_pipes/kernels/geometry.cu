// Applies each row's steps to its boxes, keypoints and polygon vertices. One block serves one row.
// The OP_ names are defined from target_plan.py at compile time. The arithmetic is in the order of the
// NumPy executor's, so that both round alike.

__device__ inline float limit(float value, float high) { return fminf(fmaxf(value, 0.0f), high); }

extern "C" __global__ void transform_boxes(const float* ops, int slots, const int* starts,
                                           const float* boxes, float* out) {
    const int row = blockIdx.x;
    for (int i = starts[row] + threadIdx.x; i < starts[row + 1]; i += blockDim.x) {
        float x1 = boxes[4 * i], y1 = boxes[4 * i + 1];
        float x2 = boxes[4 * i + 2], y2 = boxes[4 * i + 3];
        for (int slot = 0; slot < slots; ++slot) {
            const float* op = ops + (row * slots + slot) * OP_WIDTH;
            const float* p = op + 1;
            const int code = (int)op[0];
            if (code == OP_SCALE) {
                x1 *= p[0], x2 *= p[0], y1 *= p[1], y2 *= p[1];
            } else if (code == OP_FLIP_X) {
                const float left = p[0] - x2 - p[1];
                x2 = p[0] - x1 - p[1], x1 = left;
            } else if (code == OP_FLIP_Y) {  // without to_remove, as in Pet
                const float top = p[0] - y2;
                y2 = p[0] - y1, y1 = top;
            } else if (code == OP_CROP) {
                x1 = limit(x1 - p[0], p[2] - p[0]), x2 = limit(x2 - p[0], p[2] - p[0]);
                y1 = limit(y1 - p[1], p[3] - p[1]), y2 = limit(y2 - p[1], p[3] - p[1]);
            } else if (code == OP_CLIP) {
                x1 = limit(x1, p[0]), x2 = limit(x2, p[0]);
                y1 = limit(y1, p[1]), y2 = limit(y2, p[1]);
            }
        }
        out[4 * i] = x1, out[4 * i + 1] = y1, out[4 * i + 2] = x2, out[4 * i + 3] = y2;
    }
}

extern "C" __global__ void transform_keypoints(const float* ops, int slots, const int* starts,
                                               const float* points, float* out, int count,
                                               const int* partners) {
    const int row = blockIdx.x;
    for (int i = starts[row] * count + threadIdx.x; i < starts[row + 1] * count; i += blockDim.x) {
        float x = points[3 * i], y = points[3 * i + 1], v = points[3 * i + 2];
        int joint = i % count;
        for (int slot = 0; slot < slots; ++slot) {
            const float* op = ops + (row * slots + slot) * OP_WIDTH;
            const float* p = op + 1;
            const int code = (int)op[0];
            if (code == OP_SCALE) {
                x *= p[0], y *= p[1];
            } else if (code == OP_FLIP_X) {
                joint = partners[joint];
                x = p[0] - x - p[1];
                if (v == 0.0f) x = y = 0.0f;
            } else if (code == OP_CROP) {
                if (x < p[0] || x > p[2] || y < p[1] || y > p[3]) {
                    x = y = v = 0.0f;
                } else {
                    x -= p[0], y -= p[1];
                }
            } else if (code == OP_AFFINE && v > 0.0f) {
                const float moved = p[0] * x + p[1] * y + p[2];
                y = p[3] * x + p[4] * y + p[5], x = moved;
            }
        }
        float* point = out + 3 * (i - i % count + joint);
        point[0] = x, point[1] = y, point[2] = v;
    }
}

extern "C" __global__ void transform_vertices(const float* ops, int slots, const int* starts,
                                              const float* vertices, float* out) {
    const int row = blockIdx.x;
    for (int i = starts[row] + threadIdx.x; i < starts[row + 1]; i += blockDim.x) {
        float x = vertices[2 * i], y = vertices[2 * i + 1];
        for (int slot = 0; slot < slots; ++slot) {
            const float* op = ops + (row * slots + slot) * OP_WIDTH;
            const float* p = op + 1;
            const int code = (int)op[0];
            if (code == OP_SCALE) {
                x *= p[0], y *= p[1];
            } else if (code == OP_FLIP_X) {
                x = p[0] - x - p[1];
            } else if (code == OP_FLIP_Y) {
                y = p[0] - y - p[1];
            } else if (code == OP_CROP) {
                x -= p[0], y -= p[1];
            }
        }
        out[2 * i] = x, out[2 * i + 1] = y;
    }
}
