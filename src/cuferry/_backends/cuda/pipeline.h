// Moves bytes between pageable and device memory through pinned chunks. Each thread has a lane of
// two chunks, and works on one while the other crosses the bus.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <vector>

#include "native.h"

namespace cuferry {

struct Lane {
    Handle stream;      // for a transfer whose first lane this is
    Handle crossed[2];  // events, each after the latest copy of its chunk
    char* chunks[2];
};

// Writes bytes [start, stop) of `source` to `out`. False stops the transfer.
using Fill = bool (*)(void* source, std::int64_t start, std::int64_t stop, char* out);

// One transfer, shared by as many threads as it has lanes.
class Transfer {
public:
    const Driver* driver = nullptr;
    std::vector<Lane> lanes;
    Address device = 0;
    std::int64_t nbytes = 0, piece_bytes = 0;
    Fill fill = nullptr;  // with `source`, for the way to the device
    void* source = nullptr;
    char* out = nullptr;  // for the way back

    Status status;
    std::atomic<bool> refused{false};  // by `fill`

    // The task of each thread. When all have returned, no copy is in flight.
    static void work(void* transfer, int seat) {
        Transfer& self = *static_cast<Transfer*>(transfer);
        const Lane& lane = self.lanes[seat];
        if (self.all_claimed()) return;
        Status status = self.driver->inside([&](Status& status) {
            if (!(self.out ? self.receive(lane, status) : self.send(lane, status))) {
                self.stopped_ = true;
                CUFERRY_CALL(status, *self.driver, cuStreamSynchronize, self.stream());
            }
        });
        std::lock_guard<std::mutex> lock(self.mutex_);
        self.status.note(status.code, status.call);
    }

private:
    struct Piece {
        std::int64_t start, stop;
        explicit operator bool() const { return start < stop; }
        std::size_t size() const { return stop - start; }
    };

    // One stream fills the bus. With more, some share a hardware queue with a user's stream, and
    // then wait for any copy that it has enqueued behind a running kernel.
    Handle stream() const { return lanes[0].stream; }

    // Pieces end at multiples of their size in `out`, so that one thread faults each huge page in.
    std::int64_t boundary(std::int64_t index) const {
        std::int64_t skew = nbytes > piece_bytes ? std::uintptr_t(out) % piece_bytes : 0;
        return std::clamp<std::int64_t>(index * piece_bytes - skew, 0, nbytes);
    }

    bool all_claimed() const { return stopped_ || boundary(next_piece_) == nbytes; }

    Piece claim() {
        if (stopped_) return {};
        std::int64_t index = next_piece_++;
        return {boundary(index), boundary(index + 1)};
    }

#define CUFERRY_TRY(...) \
    if (!CUFERRY_CALL(status, *driver, __VA_ARGS__)) return false

    bool send(const Lane& lane, Status& status) {
        for (std::int64_t turn = 0; Piece piece = claim(); turn++) {
            int side = turn % 2;
            if (turn >= 2) CUFERRY_TRY(cuEventSynchronize, lane.crossed[side]);
            if (!fill(source, piece.start, piece.stop, lane.chunks[side])) {
                refused = true;
                return false;
            }
            CUFERRY_TRY(cuMemcpyHtoDAsync_v2, device + piece.start, lane.chunks[side], piece.size(),
                        stream());
            if (all_claimed()) break;
            CUFERRY_TRY(cuEventRecord, lane.crossed[side], stream());
        }
        CUFERRY_TRY(cuStreamSynchronize, stream());
        return true;
    }

    // A lone piece needs no event.
    bool request(const Lane& lane, int side, Piece piece, Status& status) {
        CUFERRY_TRY(cuMemcpyDtoHAsync_v2, lane.chunks[side], device + piece.start, piece.size(),
                    stream());
        if (nbytes > piece_bytes) CUFERRY_TRY(cuEventRecord, lane.crossed[side], stream());
        return true;
    }

    bool receive(const Lane& lane, Status& status) {
        Piece piece = claim();
        if (piece && !request(lane, 0, piece, status)) return false;
        for (int side = 0; piece; side ^= 1) {
            Piece next = claim();
            if (next && !request(lane, side ^ 1, next, status)) return false;
            if (nbytes > piece_bytes) {
                CUFERRY_TRY(cuEventSynchronize, lane.crossed[side]);
            } else {
                CUFERRY_TRY(cuStreamSynchronize, stream());
            }
            std::memcpy(out + piece.start, lane.chunks[side], piece.size());
            piece = next;
        }
        return true;
    }

#undef CUFERRY_TRY

    std::atomic<std::int64_t> next_piece_{0};
    std::atomic<bool> stopped_{false};
    std::mutex mutex_;
};

}  // namespace cuferry
