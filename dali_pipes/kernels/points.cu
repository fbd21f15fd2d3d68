// Samples and moves a batch of point clouds, and masks and maps their labels. Each thread makes
// whole output rows. The records are those of points.py and point_picks.py, with offsets in bytes.

struct ScanJob {
    long long count, width, source, out, moves, first_pick, picks, first_label, labels;
};
struct Pick { long long total, key, pairs, bits; };
struct LabelJob { long long source, item_bytes, modulus, table, out; };
struct Motion { float xx, xy, dx, yx, yy, dy, zz, dz, height; };

__device__ inline unsigned pick_hash(unsigned z) {
    z = (z ^ (z >> 16)) * 0x7FEB352Du;
    z = (z ^ (z >> 15)) * 0x846CA68Bu;
    return z ^ (z >> 16);
}

__device__ inline unsigned pick_below(unsigned noise, unsigned limit) {
    return (unsigned)((unsigned long long)noise * limit >> 32);
}

__device__ inline unsigned picked_row(const Pick& pick, unsigned cell) {
    const unsigned total = pick.total, key = pick.key, bits = pick.bits, rounds = 2 * pick.pairs;
    if (rounds == 0) return pick_below(pick_hash(pick_hash(cell) ^ key), total);
    const unsigned height = ((total - 1) >> bits) + 1;
    unsigned line = cell >> bits, column = cell & ((1u << bits) - 1);
    do {
        for (unsigned turn = 0; turn < rounds; turn += 2) {
            line += pick_below(pick_hash(pick_hash(turn * 0x9E3779B9u + key) + column), height);
            if (line >= height) line -= height;
            column ^= pick_hash(pick_hash((turn + 1) * 0x9E3779B9u + key) + line) >> (32 - bits);
        }
        cell = line << bits | column;
    } while (cell >= total);
    return cell;
}

extern "C" __global__ void transform_scans(const ScanJob* jobs, const Pick* picks,
                                           const LabelJob* labels, const Motion* motions,
                                           const char* sources, char* outputs, int blocks) {
    const ScanJob job = jobs[blockIdx.x / blocks];
    const Motion m = motions[blockIdx.x / blocks];
    const long long first = blockIdx.x % blocks * blockDim.x + threadIdx.x;
    for (long long i = first; i < job.count; i += blocks * blockDim.x) {
        long long row = i;
        for (int k = job.picks - 1; k >= 0; --k) row = picked_row(picks[job.first_pick + k], row);

        const float* point = (const float*)(sources + job.source) + row * job.width;
        float* out = (float*)(outputs + job.out) + i * job.width;
        int column = 0;
        if (job.moves) {
            const float x = point[0], y = point[1];
            out[0] = x * m.xx + y * m.xy + m.dx;
            out[1] = x * m.yx + y * m.yy + m.dy;
            out[2] = point[2] * m.zz + m.dz;
            if (job.width > 3) out[3] = m.height == 1 ? point[3] : point[3] * m.height;
            column = 4;
        }
        for (; column < job.width; ++column) out[column] = point[column];

        for (int k = 0; k < job.labels; ++k) {
            const LabelJob label = labels[job.first_label + k];
            const char* ids = sources + label.source;
            long long id =
                label.item_bytes == 4 ? ((const int*)ids)[row] : ((const long long*)ids)[row];
            if (label.modulus) {
                id %= label.modulus;
                if (id < 0) id += label.modulus;  // an instance id from 32768 sets the sign bit
            }
            if (label.table >= 0) id = ((const long long*)(sources + label.table))[id];
            ((long long*)(outputs + label.out))[i] = id;
        }
    }
}
