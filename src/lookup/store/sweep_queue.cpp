#include "lookup/store/sweep_queue.hpp"

#include "base/error.hpp"
#include "base/expected_batches.hpp"
#include "base/thresholds.hpp"

#include <numeric>

namespace keyjoin {

static const Threshold SWEEP_MOST_KEYS("sweep_most_keys", idx_t {512} << 10);
static CodePath sweep_pooled("sweep.pooled");
static CodePath sweep_awaited_batches("sweep.awaited_later_batches");
static CodePath sweep_full("sweep.full");
static CodePath sweep_failed("sweep.failed_for_a_member");
static CodePath other_kind_passed_over("sweep.beside_another_kind");

struct SweepQueue::Sweep {
	explicit Sweep(idx_t key_count) : block(key_count) {
	}

	//! Returns the keys' ids in the sweep.
	KeyIds Add(const Member &member) {
		KeyIds ids(member.keys.size());
		for (idx_t i = 0; i < ids.size(); i++) {
			const auto ahead = member.keys[std::min(i + KeyTable::PREFETCH_DISTANCE, ids.size() - 1)];
			block.keys.Prefetch(KeyTag::Of(member.block.keys[ahead]));
			const auto key = member.keys[i];
			ids[i] = block.keys.Insert(member.block.keys[key], KeyTag::Of(member.block.keys[key]));
			if (ids[i] == block.groups.size()) {
				block.groups.push_back(member.block.groups[key]);
				block.parameters.Open().Append(member.block.parameters[key]);
				block.parameters.Finish();
			}
		}
		return ids;
	}

	KeyBlock block;
	shared_ptr<MatchStore> matches;
	enum : uint8_t { RUNNING, COMPLETE, FAILED } state = RUNNING;
};

struct SweepQueue::Ticket {
	const Member &member;
	const shared_ptr<const ExpectedBatches> expected;
	//! Null while it waits, and for a leader without company.
	shared_ptr<Sweep> sweep;
	KeyIds ids_in_sweep;
};

SweepQueue::Notice::Notice(SweepQueue &queue, SweepIdentity kind, const ClientContext &context)
    : queue(queue), kind(std::move(kind)), context(context) {
	const lock_guard<mutex> guard(queue.lock);
	queue.notices.push_back(this);
}

SweepQueue::Notice::~Notice() {
	const lock_guard<mutex> guard(queue.lock);
	queue.notices.remove(this);
	queue.changed.notify_all();
}

void SweepQueue::Run(ClientContext &context, const Member &member, const Cancellation &cancellation,
                     const Fetch &fetch) {
	Ticket ticket {member, ExpectedBatches::Of(context)};
	if (!WaitForTurn(ticket, cancellation)) {
		try {
			if (member.is_worth_waiting) {
				WaitForCompany(context, ticket, cancellation);
			}
			Board(context, ticket);
			if (ticket.sweep) {
				KeyIds all(ticket.sweep->block.keys.Count());
				std::iota(all.begin(), all.end(), 0);
				fetch(ticket.sweep->block, all, *ticket.sweep->matches);
			} else {
				fetch(member.block, member.keys, member.matches);
			}
		} catch (const std::exception &error) {
			End(ticket, false);
			const auto definition = DefinitionOf(ErrorData(error));
			if (!ticket.sweep || (definition && definition->kind == ErrorKind::TRANSIENT)) {
				throw;
			}
			// Another member's key may be to blame.
			return fetch(member.block, member.keys, member.matches);
		}
		End(ticket, true);
	}
	if (ticket.sweep) {
		member.matches.TakeFrom(ticket.sweep->matches, ticket.ids_in_sweep, member.keys);
	}
}

bool SweepQueue::WaitForTurn(Ticket &ticket, const Cancellation &cancellation) {
	unique_lock<mutex> guard(lock);
	waiting.push_back(&ticket);
	changed.notify_all();
	while (true) {
		if (ticket.sweep && ticket.sweep->state == Sweep::COMPLETE) {
			return true;
		}
		if (ticket.sweep && ticket.sweep->state == Sweep::FAILED) {
			sweep_failed.Reach();
			ticket.sweep.reset();
			waiting.push_back(&ticket);
		}
		const auto is_same_kind = [&](const Ticket *other) {
			return other->member.kind == ticket.member.kind;
		};
		const auto first = std::ranges::find_if(waiting, is_same_kind);
		if (!ticket.sweep && *first == &ticket && std::ranges::none_of(leaders, is_same_kind)) {
			leaders.push_back(&ticket);
			waiting.erase(first);
			return false;
		}
		if (cancellation.IsCancelled()) {
			waiting.remove(&ticket);
			throw InterruptException();
		}
		changed.wait_for(guard, Cancellation::POLL_INTERVAL);
	}
}

void SweepQueue::WaitForCompany(const ClientContext &context, const Ticket &leader, const Cancellation &cancellation) {
	static constexpr int PATIENCE_FACTOR_FOR_EXPECTED = 8;
	auto &kind = leader.member.kind;
	const auto start = Clock::now();
	for (unique_lock<mutex> guard(lock);; changed.wait_for(guard, Cancellation::POLL_INTERVAL)) {
		cancellation.Check();
		idx_t here = 0;
		auto key_count = leader.member.keys.size();
		// A member that expects no others may be the batch whose commit would start them.
		idx_t expected = leader.expected->others;
		for (auto *ticket : waiting) {
			if (ticket->member.kind == kind) {
				here++;
				key_count += ticket->member.keys.size();
				expected = std::min<idx_t>(expected, ticket->expected->others);
			}
		}
		if (key_count >= *SWEEP_MOST_KEYS) {
			return;
		}
		// Another join of the leader's own statement may be waiting for the leader's rows.
		const auto running = static_cast<idx_t>(std::ranges::count_if(
		    notices, [&](auto *notice) { return notice->kind == kind && &notice->context != &context; }));
		const auto waited = Clock::now() - start;
		if (here < running / 2 && waited < patience) {
			continue;
		}
		if (here >= expected / 2 || waited >= patience * PATIENCE_FACTOR_FOR_EXPECTED) {
			return;
		}
		sweep_awaited_batches.Reach();
	}
}

void SweepQueue::Board(ClientContext &context, Ticket &leader) {
	const lock_guard<mutex> guard(lock);
	vector<Ticket *> company;
	auto key_count = leader.member.keys.size();
	for (auto *ticket : waiting) {
		if (ticket->member.kind != leader.member.kind) {
			other_kind_passed_over.Reach();
		} else if (key_count + ticket->member.keys.size() > *SWEEP_MOST_KEYS) {
			sweep_full.Reach();
		} else {
			company.push_back(ticket);
			key_count += ticket->member.keys.size();
		}
	}
	if (company.empty()) {
		return;
	}
	sweep_pooled.Reach();
	const auto sweep = leader.sweep = make_shared_ptr<Sweep>(key_count);
	leader.ids_in_sweep = sweep->Add(leader.member);
	for (auto *ticket : company) {
		ticket->ids_in_sweep = sweep->Add(ticket->member);
		ticket->sweep = sweep;
		waiting.remove(ticket);
	}
	sweep->matches = make_shared_ptr<MatchStore>(context, sweep->block.keys.Count());
}

void SweepQueue::End(Ticket &leader, bool is_complete) {
	const lock_guard<mutex> guard(lock);
	if (leader.sweep) {
		leader.sweep->state = is_complete ? Sweep::COMPLETE : Sweep::FAILED;
	}
	leaders.remove(&leader);
	changed.notify_all();
}

} // namespace keyjoin
