#pragma once

#include "base/cancellation.hpp"
#include "lookup/join/key_block.hpp"
#include "lookup/join/match_store.hpp"

#include <list>

namespace keyjoin {

//! Lets joins with the same SweepIdentity pool their keys into one sweep. Safe to use from any thread.
//!
//! A sweep fetches many sorted keys, and takes all of the store's connections. Joins that arrive meanwhile would have
//! to wait anyway, so they go together in the next sweep. The store then reads each index page once for all of them,
//! which is most of its work, and sees a shared key once. The joins in a sweep are its members, and the one that sends
//! the requests is its leader. A sweep starts after its members have arrived, so no answer is stale.
class SweepQueue {
public:
	using Fetch = std::function<void(const KeyBlock &, KeyIds &, MatchStore &)>;

	struct Member {
		const SweepIdentity &kind;
		const KeyBlock &block;
		KeyIds &keys;
		MatchStore &matches;
		//! Whether this member, if it leads, waits for more members. If false, it starts at once with those already
		//! queued.
		bool is_worth_waiting = true;
	};

	//! Stands for a running join. The first batch to arrive waits until half of the batches that run the same join have
	//! arrived, so that one sweep serves them all. The other half read and write during the sweep.
	class Notice {
	public:
		Notice(SweepQueue &queue, SweepIdentity kind, const ClientContext &context);
		Notice(const Notice &) = delete;
		~Notice();

	private:
		friend SweepQueue;
		SweepQueue &queue;
		const SweepIdentity kind;
		const ClientContext &context;
	};

	//! `patience` is the longest that a leader waits for others that are running. It waits up to eight times as long
	//! for `ExpectedBatches`, because older batches keep the pipeline busy meanwhile.
	explicit SweepQueue(Duration patience = 250ms) : patience(patience) {
	}

	//! On return, the member's keys have their rows. `fetch` is called if it falls to this member to lead a sweep.
	//! If the sweep fails, the other members try again, so that none fails because of another member's key.
	void Run(ClientContext &context, const Member &member, const Cancellation &cancellation, const Fetch &fetch);

	idx_t WaitingCount() {
		const lock_guard<mutex> guard(lock);
		return waiting.size();
	}

private:
	struct Sweep;
	struct Ticket;

	//! Waits. Returns true once another leader's sweep has fetched the ticket's keys, or false once it is the ticket's
	//! turn to lead.
	bool WaitForTurn(Ticket &ticket, const Cancellation &cancellation);
	void WaitForCompany(const ClientContext &context, const Ticket &leader, const Cancellation &cancellation);
	void Board(ClientContext &context, Ticket &leader);
	void End(Ticket &leader, bool is_complete);

	const Duration patience;
	mutex lock;
	std::condition_variable changed;
	std::list<Ticket *> waiting;
	std::list<const Notice *> notices;
	//! The leaders of the current sweeps: at most one for each SweepIdentity.
	std::list<const Ticket *> leaders;
};

} // namespace keyjoin
