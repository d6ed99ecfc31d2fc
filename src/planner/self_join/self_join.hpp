#pragma once

#include "duckdb/planner/column_binding_map.hpp"
#include "planner/self_join/plain_plans.hpp"

namespace keyjoin {

//! Two scans of one table, joined on equal keys and one column that differs, of which only the keys are read.
class SelfJoin {
public:
	//! `conditions` are those of all the inner joins around the two, and `read` is what is read above these.
	static optional<SelfJoin> Match(ScannedRelation left, ScannedRelation right, const Expressions &conditions,
	                                const column_binding_set_t &read);

	//! One row for each key that has a pair. It may take the left relation's scan.
	PlanPtr Aggregate(Binder &binder);
	//! Whether `Aggregate` has taken the condition over.
	bool Covers(const Expression &condition) const;
	//! Points an expression at the aggregate's keys. Any other column of the two is unread, and becomes NULL.
	void Redirect(ExpressionPtr &expression) const;

private:
	SelfJoin(ScannedRelation left, ScannedRelation right);

	optional_ptr<const Expression> SourceOf(ColumnBinding column) const;
	optional<idx_t> KeyNumber(const Expression &source) const;
	bool AddCondition(const Expression &condition);
	bool UsesOnlyKeys(const Expression &filter) const;
	bool FiltersAgree() const;

	std::array<ScannedRelation, 2> sides;
	Expressions keys;
	ExpressionPtr differing;
	idx_t group_index = 0;
};

} // namespace keyjoin
