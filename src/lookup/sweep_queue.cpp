#include "lookup/sweep_queue.hpp"

#include "common/error.hpp"

#include <numeric>

namespace keyjoin {

struct SweepQueue::Sweep {
	explicit Sweep(idx_t key_count) : window(key_count) {
	}

	//! Returns the keys' ids in the sweep.
	KeyIds Add(const Member &member) {
		static constexpr idx_t PREFETCH_DISTANCE = 16;
		KeyIds ids(member.keys.size());
		for (idx_t i = 0; i < ids.size(); i++) {
			const auto ahead = member.keys[std::min(i + PREFETCH_DISTANCE, ids.size() - 1)];
			window.keys.Prefetch(KeyTag::Of(member.window.keys[ahead]));
			const auto key = member.keys[i];
			ids[i] = window.keys.Insert(member.window.keys[key], KeyTag::Of(member.window.keys[key]));
			if (ids[i] == window.groups.size()) {
				window.groups.push_back(member.window.groups[key]);
				window.parameters.Open().Append(member.window.parameters[key]);
				window.parameters.Finish();
			}
		}
		return ids;
	}

	KeyWindow window;
	unique_ptr<MatchStore> matches;
	enum : uint8_t { RUNNING, COMPLETE, FAILED } state = RUNNING;
};

struct SweepQueue::Ticket {
	const Member &member;
	//! Null while it waits, and for a leader without company.
	shared_ptr<Sweep> sweep;
	KeyIds ids_in_sweep;
};

void SweepQueue::Run(ClientContext &context, const Member &member, const Cancellation &cancellation,
                     const Fetch &fetch) {
	Ticket ticket {member};
	if (!WaitForTurn(ticket, cancellation)) {
		try {
			Board(context, ticket);
			if (ticket.sweep) {
				KeyIds all(ticket.sweep->window.keys.Count());
				std::iota(all.begin(), all.end(), 0);
				fetch(ticket.sweep->window, all, *ticket.sweep->matches);
			} else {
				fetch(member.window, member.keys, member.matches);
			}
		} catch (const std::exception &error) {
			End(ticket, false);
			const auto definition = DefinitionOf(ErrorData(error));
			if (!ticket.sweep || (definition && definition->kind == ErrorKind::TRANSIENT)) {
				throw;
			}
			// Another member's key may be to blame.
			return fetch(member.window, member.keys, member.matches);
		}
		End(ticket, true);
	}
	if (ticket.sweep) {
		member.matches.CopyFrom(*ticket.sweep->matches, ticket.ids_in_sweep, member.keys);
	}
}

bool SweepQueue::WaitForTurn(Ticket &ticket, const Cancellation &cancellation) {
	unique_lock<mutex> guard(lock);
	waiting.push_back(&ticket);
	while (true) {
		if (ticket.sweep && ticket.sweep->state == Sweep::COMPLETE) {
			return true;
		}
		if (ticket.sweep && ticket.sweep->state == Sweep::FAILED) {
			ticket.sweep.reset();
			waiting.push_back(&ticket);
		}
		const auto first = std::ranges::find(waiting, ticket.member.kind, [](auto *each) { return each->member.kind; });
		if (!ticket.sweep && *first == &ticket && running_kinds.insert(ticket.member.kind).second) {
			waiting.erase(first);
			return false;
		}
		if (cancellation.IsCancelled()) {
			waiting.remove(&ticket);
			throw InterruptException();
		}
		sweep_ended.wait_for(guard, Cancellation::POLL_INTERVAL);
	}
}

void SweepQueue::Board(ClientContext &context, Ticket &leader) {
	static constexpr idx_t MAX_SWEEP_KEYS = idx_t {512} << 10;
	const lock_guard<mutex> guard(lock);
	vector<Ticket *> company;
	auto key_count = leader.member.keys.size();
	for (auto *ticket : waiting) {
		if (ticket->member.kind == leader.member.kind && key_count + ticket->member.keys.size() <= MAX_SWEEP_KEYS) {
			company.push_back(ticket);
			key_count += ticket->member.keys.size();
		}
	}
	if (company.empty()) {
		return;
	}
	const auto sweep = leader.sweep = make_shared_ptr<Sweep>(key_count);
	leader.ids_in_sweep = sweep->Add(leader.member);
	for (auto *ticket : company) {
		ticket->ids_in_sweep = sweep->Add(ticket->member);
		ticket->sweep = sweep;
		waiting.remove(ticket);
	}
	sweep->matches = make_uniq<MatchStore>(context, sweep->window.keys.Count());
}

void SweepQueue::End(Ticket &leader, bool is_complete) {
	const lock_guard<mutex> guard(lock);
	if (leader.sweep) {
		leader.sweep->state = is_complete ? Sweep::COMPLETE : Sweep::FAILED;
	}
	running_kinds.erase(leader.member.kind);
	sweep_ended.notify_all();
}

} // namespace keyjoin
