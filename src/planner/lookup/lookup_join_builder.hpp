#pragma once

#include "planner/hints/attach_hints.hpp"
#include "planner/lookup/lookup_side.hpp"
#include "planner/stream/stream_finder.hpp"

namespace keyjoin {

//! The lookup table that a join's side is, if a join to it must be a lookup join.
optional_ptr<LookupRelation> LookedUpRelation(LogicalOperator &side);

//! Turns one of DuckDB's joins, whose right side is a lookup table, into a LogicalLookupJoin, or says why not.
class LookupJoinBuilder {
public:
	LookupJoinBuilder(Binder &binder, const StreamFinder &streams, const vector<RelationHint> &hints);

	//! Whether `right` may be looked up for the rows of `left`.
	bool MayDrive(LogicalOperator &left, LogicalOperator &right) const;

	PlanPtr BuildInner(PlanPtr left, LogicalOperator &right, Expressions conditions);
	//! For every other kind. Takes from `filters_above` those that the new join enforces.
	PlanPtr Build(LogicalOperator &join, Expressions &filters_above);

	//! Drops what cannot change whether a subquery has a row, such as DISTINCT, from above a lookup table.
	static void SimplifySubquery(LogicalOperator &join);

private:
	LookupSide CheckedSide(LogicalOperator &left, LogicalOperator &right) const;
	PlanPtr BuildMark(LogicalOperator &op, const LookupSide &side, Expressions &filters_above);

	Binder &binder;
	const StreamFinder &streams;
	const vector<RelationHint> &hints;
};

} // namespace keyjoin
