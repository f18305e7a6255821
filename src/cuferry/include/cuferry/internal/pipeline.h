// Moves bytes between pageable and device memory through lanes of pinned memory, for Python and
// for C++.
//
// On the way there, threads fill each lane together, so a few lanes serve them all.
// On the way back each thread has a lane, and empties one of its two chunks
// while the bus fills the other.
#pragma once

#include <sched.h>

#include <vector>

#include "basics.h"
#include "status.h"
#include "streaming.h"

namespace cuferry {

struct Lane {
    Handle stream;      // for a transfer whose first lane this is
    Handle crossed[2];  // events, each after the latest copy of its chunk
    char* chunks[2];    // back to back
};

// Writes bytes [start, stop) of `source` to `out`. False stops the transfer.
using Fill = bool (*)(void* source, std::int64_t start, std::int64_t stop, char* out);

// Takes bytes [start, stop) of a transfer from `in`, which is valid only during the call.
using Drain = void (*)(void* sink, std::int64_t start, std::int64_t stop, const char* in);

// Bytes of the source that already lie in host memory as they are.
struct Verbatim {
    std::int64_t start, stop;
    const char* host;
};

constexpr int kSendingLanes = 6;
constexpr std::int64_t kLongestLone = 1 << 20;  // that one thread sends through one lane
constexpr std::size_t kMostLanes = 16;
// Measured on PCIe 5. Smaller chunks leave the bus idle between copies, and larger ones send a
// result's bytes through main memory instead of the cache.
constexpr std::int64_t kChunkBytes = 2 << 20;
constexpr std::int64_t kSmallestPiece = 512 << 10;  // below it the calls cost more than the copy
// Up to here the driver reads the bytes itself, so they had better be in the cache.
constexpr std::int64_t kLongestInlined = 24 << 10;

// One transfer. It has at most kSendingLanes, or on the way back, one for each thread. `Driver`
// makes the CUDA calls.
template <class Driver, template <class...> class List = std::vector>
class Transfer {
public:
    const Driver* driver = nullptr;
    List<Lane> lanes;
    Address device = 0;
    std::int64_t nbytes = 0, piece_bytes = 0;
    Fill fill = nullptr;  // with `source`, for the way to the device
    void* source = nullptr;
    List<Verbatim> verbatim;        // in order
    bool is_bus_busy = false;       // with the pinned part of the same upload
    bool leaves_last_wait = false;  // to the caller, who awaits the first lane's stream
    char* out = nullptr;            // for the way back
    Drain drain = nullptr;          // with `sink`, in place of `out`
    void* sink = nullptr;

    Status status;
    basics::Atomic<bool> refused{false};  // by `fill`

    // `available` costs a system call, which short transfers are spared.
    int workers_wanted(int (*available)()) const {
        if (nbytes <= kLongestLone) return 1;
        return int(std::min<std::int64_t>(nbytes / kBytesPerWorker - 1, available()));
    }

    int lanes_wanted(int workers) const {
        if (is_receiving()) return workers;
        return nbytes <= kLongestLone ? 1 : std::min(2 * workers, int(kSendingLanes));
    }

    // Sizes the pieces for the lanes that it was given. Returns how many workers they can serve.
    int cut(int workers) {
        piece_bytes = drain ? kChunkBytes / 2 : out ? kChunkBytes : 2 * kChunkBytes;
        // While the bus is busy no lane comes free, so they had better hold it all at once.
        double spread = lanes.size() * (is_bus_busy ? 0.5 : kPiecesPerLane);
        while (piece_bytes > kSmallestPiece && piece_bytes * spread > nbytes) piece_bytes /= 2;
        return is_receiving() ? int(lanes.size()) : workers;
    }

    // The task of each thread. When all have returned, no copy is in flight, unless it
    // `leaves_last_wait`.
    static void work(void* transfer, int worker) {
        Transfer& self = *static_cast<Transfer*>(transfer);
        Status status = self.driver->inside([&](Status& status) {
            if (!(self.is_receiving() ? self.receive(self.lanes[worker], status)
                                      : self.send(status))) {
                self.stopped_ = true;
                self.driver->await_stream(status, self.stream());
            }
        });
        basics::Lock lock(self.mutex_);
        self.status.note(status.code, status.call);
    }

private:
    struct Piece {
        std::int64_t start, stop;
        explicit operator bool() const { return start < stop; }
        std::size_t size() const { return stop - start; }
    };

    // Of one lane, which holds a piece in each round.
    struct Progress {
        basics::Atomic<std::int64_t> opened{1}, sent{0};  // rounds
        basics::Atomic<std::int64_t> filled{0};           // bytes
    };

    static constexpr int kSlices = 8;  // of a piece
    static constexpr int kPiecesPerLane = 2;
    // Less is done before another thread has woken.
    static constexpr std::int64_t kBytesPerWorker = 256 << 10;
    static constexpr std::int64_t kStreamedFrom = 1 << 20, kLongFrom = 64 << 20;
    static constexpr std::int64_t kScratchBytes = 64 << 10, kLonePiece = 96 << 10;

    bool is_receiving() const { return out || drain; }

    // One stream fills the bus. With more, some share a hardware queue with a user's stream, and
    // then wait for any copy that it has enqueued behind a running kernel.
    Handle stream() const { return lanes[0].stream; }

    // Pieces end at multiples of their size in `out`, so that one thread faults each huge page in.
    std::int64_t boundary(std::int64_t index) const {
        std::int64_t skew = nbytes > piece_bytes ? std::uintptr_t(out) % piece_bytes : 0;
        return std::min(std::max<std::int64_t>(index * piece_bytes - skew, 0), nbytes);
    }

    Piece claim() {
        if (stopped_) return {};
        std::int64_t index = claimed_++;
        return {boundary(index), boundary(index + 1)};
    }

#define CUFERRY_TRY(call, ...) \
    if (!driver->call(status, __VA_ARGS__)) return false

    // False if the transfer has stopped.
    bool await(const basics::Atomic<std::int64_t>& rounds, std::int64_t count) const {
        while (rounds < count && !stopped_) sched_yield();
        return !stopped_;
    }

    // The bus is slow to read lines that are dirty in a core's cache, so lanes are written past it.
    // A long transfer pushes them out by itself, and then spares main memory a write and a read.
    bool fill_pinned(std::int64_t start, std::int64_t stop, char* pinned) const {
        if (nbytes <= kLongestInlined || nbytes >= kLongFrom)
            return fill(source, start, stop, pinned);
        const Verbatim *first = verbatim.data(), *end = first + verbatim.size();
        auto* range = basics::partition_point(
            first, end, [&](const Verbatim& each) { return each.stop <= start; });
        alignas(64) char scratch[kScratchBytes];
        for (std::int64_t count; start < stop; start += count, pinned += count) {
            if (range != end && range->start <= start) {
                count = std::min(stop, range->stop) - start;
                stream_bytes(pinned, range->host + (start - range->start), count);
                range++;
                continue;
            }
            count = (range == end ? stop : std::min(stop, range->start)) - start;
            // A second copy costs a lone thread more than it gains, unless it would only wait.
            bool is_streamed = nbytes > kLongestLone || is_bus_busy;
            if (is_streamed) count = std::min<std::int64_t>(count, kScratchBytes);
            if (!fill(source, start, start + count, is_streamed ? scratch : pinned)) return false;
            if (is_streamed) stream_bytes(pinned, scratch, count);
        }
        return true;
    }

    // In pieces, so that the bus works while the next is filled.
    bool send_alone(Status& status) {
        char* pinned = lanes[0].chunks[0];
        for (std::int64_t start = 0, stop; start < nbytes; start = stop) {
            bool is_last = is_bus_busy || nbytes - start < kLonePiece * 3 / 2;
            stop = is_last ? nbytes : start + kLonePiece;
            if (!fill_pinned(start, stop, pinned + start)) {
                refused = true;
                return false;
            }
            CUFERRY_TRY(start_sending, device + start, pinned + start, stop - start, stream());
        }
        return leaves_last_wait || driver->await_stream(status, stream());
    }

    // Whoever claims a piece's first slice opens its lane, and whoever fills the last sends it.
    bool send(Status& status) {
        if (nbytes <= kLongestLone) return send_alone(status);
        std::int64_t count = lanes.size(), slice_bytes = piece_bytes / kSlices;
        bool has_sent = false;
        for (std::int64_t start; (start = claimed_++ * slice_bytes) < nbytes;) {
            std::int64_t index = start / piece_bytes, round = index / count;
            std::int64_t stop = std::min(start + slice_bytes, nbytes);
            Piece piece{boundary(index), boundary(index + 1)};
            Progress& progress = progress_[index % count];
            char* pinned = lanes[index % count].chunks[0];
            Handle crossed = lanes[index % count].crossed[0];
            if (round && start == piece.start) {
                if (!await(progress.sent, round)) break;
                CUFERRY_TRY(await_event, crossed);
                progress.filled = 0;
                progress.opened++;
            }
            if (!await(progress.opened, round + 1)) break;
            if (!fill_pinned(start, stop, pinned + (start - piece.start))) {
                refused = true;
                return false;
            }
            if ((progress.filled += stop - start) < piece.stop - piece.start) continue;
            has_sent = true;
            CUFERRY_TRY(start_sending, device + piece.start, pinned, piece.size(), stream());
            if (boundary(index + count) < nbytes) CUFERRY_TRY(record_event, crossed, stream());
            progress.sent++;
        }
        return !has_sent || leaves_last_wait || driver->await_stream(status, stream());
    }

    // A lone piece needs no event.
    bool request(const Lane& lane, int side, Piece piece, Status& status) {
        CUFERRY_TRY(start_receiving, lane.chunks[side], device + piece.start, piece.size(),
                    stream());
        if (nbytes > piece_bytes) CUFERRY_TRY(record_event, lane.crossed[side], stream());
        return true;
    }

    bool receive(const Lane& lane, Status& status) {
        Piece piece = claim();
        if (piece && !request(lane, 0, piece, status)) return false;
        for (int side = 0; piece; side ^= 1) {
            Piece next = claim();
            if (next && !request(lane, side ^ 1, next, status)) return false;
            if (nbytes > piece_bytes) {
                CUFERRY_TRY(await_event, lane.crossed[side]);
            } else {
                CUFERRY_TRY(await_stream, stream());
            }
            if (drain) {
                drain(sink, piece.start, piece.stop, lane.chunks[side]);
            } else if (piece.stop - piece.start >= kStreamedFrom) {
                // Or it would push the chunks out of the cache.
                stream_bytes(out + piece.start, lane.chunks[side], piece.size());
            } else {
                std::memcpy(out + piece.start, lane.chunks[side], piece.size());
            }
            piece = next;
        }
        return true;
    }

#undef CUFERRY_TRY

    basics::Atomic<std::int64_t> claimed_{0};  // slices on the way there, pieces on the way back
    Progress progress_[kSendingLanes];
    basics::Atomic<bool> stopped_{false};
    basics::Mutex mutex_;
};

}  // namespace cuferry
