#include "execution.h"

#include <cfenv>

namespace cuferry::cpu {
namespace {

using Time = std::chrono::steady_clock;

// A launch starts on one thread. Short ones then wake no others, and in longer ones races between
// blocks mostly show before timing can affect the result.
constexpr s64 fuel_alone = 1 << 14, fuel_between_polls = 1 << 20, endless = ~Word(0) >> 1;
constexpr std::chrono::milliseconds between_polls{20};

// Another library may have told the processor to flush small numbers to zero.
struct StandardArithmetic {
    std::fenv_t earlier;
    StandardArithmetic() { std::fegetenv(&earlier), std::fesetenv(FE_DFL_ENV); }
    ~StandardArithmetic() { std::fesetenv(&earlier); }
};

void wait_a_little(unsigned& tries) {
    ++tries < 4096 ? std::this_thread::yield()
                   : std::this_thread::sleep_for(std::chrono::microseconds(100));
}

std::string key_of(const Place* place) {
    std::string key;
    for (int depth = 0; place && depth < 64; place = place->caller, depth++) {
        key += *place->file + ":" + std::to_string(place->line) + ";";
    }
    return key;
}

// The teams that the modelled GPU could hold at once.
Size resident_teams(const Shape& shape) {
    return multiprocessors *
           std::min<Size>(32 * std::max<Word>(1, shape.block.count() / shape.lanes),
                          2048 / shape.lanes + 1);
}

}  // namespace

Execution::Execution(const Launch& launch)
    : launch(launch),
      code(launch.kernel->code()),
      shape(launch.grid, launch.block, code),
      stamps(shape.teams),
      finds_races(launch.checked && shape.teams * shape.lanes > 1 &&
                  stamps.fits(shape.teams, code.accesses.size())),
      global(launch, code, finds_races),
      turns_(shape.teams, resident_teams(shape)),
      next_poll_(Time::now() + between_polls) {}

Outcome Execution::run() {
    if (code.needs.synchronises_grid && launch.cooperative) {
        LockedMemory memory;
        Allocation* workspace = memory->allocate(8, Space::symbol);
        if (!workspace) throw std::bad_alloc();
        Memory::clear(workspace->bytes);
        grid_workspace = workspace->bytes.start;
    }
    StandardArithmetic arithmetic;
    if (Worker first; !work(first, fuel_alone)) work_in_parallel(first);
    if (grid_workspace) LockedMemory()->release(*Memory::instance().find(grid_workspace));

    if (launch.checked && !stamps.fits(shape.teams, code.accesses.size()))
        warn_unchecked("races are not looked for, since it has too many blocks or instructions");
    if (global.ran_out_of_shadow()) {
        warn_unchecked(
            format("races were not looked for in the memory that it touched last, since the limit "
                   "of %zu MiB of shadow memory was reached",
                   most_shadow_bytes >> 20));
    }
    Outcome outcome{std::move(fault_)};
    outcome.stopped = stopped_;
    for (auto& [team, text] : output_) outcome.output += team <= failed_team_ ? text : "";
    std::map<std::pair<Word, Size>, Finding> in_order;
    for (auto& [key, found] : findings_) {
        auto& [team, order, record] = found;
        if (team <= failed_team_) in_order[{team, order}] = {key, std::move(record)};
    }
    for (auto& [position, finding] : in_order) outcome.findings.push_back(std::move(finding));
    global.finish(outcome.touches);
    return outcome;
}

void Execution::work_in_parallel(Worker& first) {
    // Handing the turn from core to core pays only if most of the work needs none.
    bool in_series = code.blocks_race || 2 * fuel_in_turns_ > fuel_spent_;
    workers_ = in_series ? 1
                         : std::min<Word>(cores(),
                                          shape.teams - std::min(shape.teams, claimed_.load()) + 1);
    std::pair context(this, &first);
    launch.run_parallel(
        workers_,
        [](void* given, int number) {
            auto [self, first] = *static_cast<decltype(context)*>(given);
            if (number == 0) {
                self->work(*first, endless);
                // Only this thread can see an interrupt.
                for (unsigned tries = 0; self->helpers_; wait_a_little(tries))
                    self->should_abandon(0);
                return;
            }
            self->helpers_++;
            StandardArithmetic arithmetic;
            Worker worker;
            self->work(worker, endless);
            self->helpers_--;
        },
        &context);
}

bool Execution::work(Worker& worker, s64 fuel) {
    Word number = 0;
    try {
        for (s64 until_poll = fuel_between_polls;
             worker.is_busy || (number = worker.next, start_team(worker));) {
            Team& team = *worker.team;
            number = team.number;
            s64 given = std::min(fuel, until_poll);
            team.fuel_at_turn = given;
            Team::Status status = team.run(given);
            s64 spent = given - team.fuel;
            if (workers_ == 1) {
                fuel_spent_ += spent;
                fuel_in_turns_ += team.has_turn ? team.fuel_at_turn - team.fuel : 0;
            }
            if (status != Team::paused) end_team(worker, status == Team::finished);
            if ((until_poll -= spent) <= 0 || status == Team::waiting) {
                until_poll = fuel_between_polls;
                // What a team waits for may never come, if another has failed.
                if (should_abandon(status == Team::waiting ? shape.teams : number))
                    throw Abandoned{};
            }
            if ((fuel -= spent) <= 0) return false;
        }
    } catch (Mistake& mistake) {
        fail(number, std::move(mistake.record));
    } catch (const std::bad_alloc&) {
        fail(number, Record().text("kind", "out-of-memory"));
    } catch (const Abandoned&) {
        if (number < failed_team_) turn_is_lost_ = true;
    }
    if (worker.is_busy) {
        std::lock_guard<std::mutex> lock(mutex_);
        output_[number] += worker.team->output;
    }
    return true;
}

bool Execution::start_team(Worker& worker) {
    if (worker.next == worker.end) {
        // Shares shrink as the work runs out, so that the workers finish together.
        Word left = shape.teams - std::min(shape.teams, claimed_.load());
        Word share = code.order_matters || left < 8 ? 1 : std::max<Word>(1, left / (cores() * 4));
        worker.next = claimed_.fetch_add(share);
        worker.end = std::min(worker.next + share, shape.teams);
    }
    if (worker.next >= shape.teams || worker.next > failed_team_ || stopped_) return false;
    // A team's stamps in its shared memory must only grow.
    if (!worker.team || worker.team->number > worker.next)
        worker.team = std::make_unique<Team>(*this);
    worker.team->start(worker.next, worker.end - worker.next);
    return worker.is_busy = true;
}

void Execution::end_team(Worker& worker, bool finished) {
    Team& team = *worker.team;
    if (!team.output.empty()) {
        std::lock_guard<std::mutex> lock(mutex_);
        output_[team.number] += std::exchange(team.output, {});
    }
    if (!finished && !team.has_turn) return;  // it waits only for its own lanes
    worker.is_busy = false;
    if (!code.order_matters) return void(worker.next = team.next_number());
    worker.next = worker.end;
    if (std::unique_ptr<Team> next = turns_.pass(worker.team, finished)) {
        worker.team = std::move(next), worker.is_busy = true;
    }
}

void Execution::await_turn(Team& team, const Op* op) {
    for (unsigned tries = 0; !turns_.belongs_to(team); wait_a_little(tries)) {
        if (should_abandon(team.number) || turn_is_lost_) throw Abandoned{};
    }
    team.has_turn = true;
    // The ops of this function so far are charged only when it ends.
    team.fuel_at_turn =
        team.fuel - (op - team.frame->function->ops.data()) * count_bits(team.active.warps);
}

bool Execution::should_abandon(Word team) {
    if (launch.should_stop && !stopped_ && is_calling_thread() && Time::now() > next_poll_) {
        stopped_ = launch.should_stop();
        next_poll_ = Time::now() + between_polls;
    }
    return stopped_ || team > failed_team_;
}

void Execution::fail(Word team, Record record) {
    std::lock_guard<std::mutex> lock(mutex_);
    if (team < failed_team_) failed_team_ = team, fault_ = std::move(record);
}

void Execution::warn(Word team, const char* kind, const Place* place, const Place* other,
                     const std::function<Record()>& describe) {
    auto [low, high] = std::minmax({key_of(place), key_of(other)});
    std::string key = kind + (" " + low) + " " + high;
    std::lock_guard<std::mutex> lock(mutex_);
    auto found = findings_.find(key);
    if (found == findings_.end() || team < std::get<0>(found->second))
        findings_[key] = {team, warnings_++, describe()};
}

void Execution::warn_unchecked(std::string detail) {
    const Place* place = code.functions[0].place;
    warn(0, "unchecked", place, nullptr, [&] {
        Record record;
        record.text("kind", "unchecked").text("kernel", launch.kernel->signature.name);
        return record.text("detail", detail).records("places", describe_places(place));
    });
}

Outcome execute_grid(const Launch& launch, std::vector<Child>& launched) {
    if (launch.grid.count() == 0 || launch.block.count() == 0) return {};
    try {
        Execution execution(launch);
        Outcome outcome = execution.run();
        for (auto& [buffer, child] : execution.children.prepared) execution.global.release(buffer);
        launched = std::move(execution.children.launched);
        return outcome;
    } catch (const std::bad_alloc&) {
        return {Record().text("kind", "out-of-memory")};
    } catch (const BadPtx& error) {
        Record record;
        record.text("kind", "unsupported").text("kernel", launch.kernel->signature.name);
        return {record.text("detail", std::string("its code: ") + error.what())};
    }
}

}  // namespace cuferry::cpu
