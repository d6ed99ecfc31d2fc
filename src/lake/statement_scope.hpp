#pragma once

#include "lake/plan_memo.hpp"

namespace keyjoin {

//! What the lake scans of one statement share. The connection lets go of it however the statement ends.
class StatementScope {
public:
	static shared_ptr<StatementScope> Of(ClientContext &context);
	explicit StatementScope(ClientContext &context);
	StatementScope(const StatementScope &) = delete;
	~StatementScope();

	//! A pipeline's own, if the key lasts and the statement is one of its batches.
	PlanMemo &MemoFor(const ScanPlanning &planning);

	//! Whatever tells a table's current version is read once into here, so that all of the scans see the same one.
	OnceMap pinned;

private:
	PlanMemo plans;
	shared_ptr<PlanMemo> pipeline_plans;
};

//! `make` runs once a statement for each name.
template <class MAKE>
auto Pinned(ClientContext &context, const string &name, MAKE make) {
	return StatementScope::Of(context)->pinned.Get(name, make);
}

struct LakeSettings {
	static void Register(ExtensionLoader &loader);
	explicit LakeSettings(ClientContext &context);

	bool reuses_plans;
	idx_t max_reused_bytes;
	//! Above these, a table is planned in batches.
	idx_t max_eager_files;
	idx_t max_eager_partitions;
};

} // namespace keyjoin
