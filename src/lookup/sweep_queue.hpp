#pragma once

#include "common/cancellation.hpp"
#include "lookup/key_window.hpp"
#include "lookup/match_store.hpp"

#include <list>

namespace keyjoin {

//! Lets joins that ask one store the same question pool their keys. Safe to use from any thread.
//!
//! A sweep fetches many sorted keys, and takes all of the store's connections. Those who come meanwhile would have to
//! wait anyway, so they go together in the next sweep. The store then reads each index page once for all of them,
//! which is most of its work, and sees a shared key once. A sweep starts after its members came, so no answer is stale.
class SweepQueue {
public:
	using Fetch = std::function<void(const KeyWindow &, KeyIds &, MatchStore &)>;

	struct Member {
		//! Equal for those whose keys and rows mean the same.
		string kind;
		const KeyWindow &window;
		KeyIds &keys;
		MatchStore &matches;
	};

	//! On return, the member's keys have their rows. `fetch` is called if it falls to this member to lead a sweep.
	//! After a failure the others try again, and nobody fails for another's key.
	void Run(ClientContext &context, const Member &member, const Cancellation &cancellation, const Fetch &fetch);

	idx_t WaitingCount() {
		const lock_guard<mutex> guard(lock);
		return waiting.size();
	}

private:
	struct Sweep;
	struct Ticket;

	//! Returns once the ticket's sweep is complete, or false once it is the ticket's turn to lead.
	bool WaitForTurn(Ticket &ticket, const Cancellation &cancellation);
	void Board(ClientContext &context, Ticket &leader);
	void End(Ticket &leader, bool is_complete);

	mutex lock;
	std::condition_variable sweep_ended;
	std::list<Ticket *> waiting;
	unordered_set<string> running_kinds;
};

} // namespace keyjoin
