#pragma once

#include "planner/plan_tools.hpp"

namespace keyjoin {

//! A relation that is one scan under projections and filters, as expressions over the columns (0, position in the
//! table).
struct ScannedRelation {
	//! Rewrites an expression over the relation's columns into one over the table's.
	ExpressionPtr Inlined(const Expression &expression) const;
	bool HasSameSource(const ScannedRelation &other) const;

	PlanPtr *scan = nullptr;
	//! The scan lies in a CTE, where others may read it.
	bool is_shared = false;
	idx_t table_index = 0;
	Expressions outputs;
	Expressions conditions;
};

//! Tells which parts of a plan give the same rows each time, and cannot fail. It goes by a list of what is allowed.
class PlainPlans {
public:
	PlainPlans(ClientContext &context, LogicalOperator &plan);

	//! Scans of tables and Parquet files, projections, filters and inner joins, over columns, constants and
	//! comparisons.
	bool IsPlain(LogicalOperator &op) const;
	//! `op` must be plain. Nothing if it holds a join.
	optional<ScannedRelation> AsScan(PlanPtr &op) const;
	//! Null for any other operator, and for a recursive CTE.
	PlanPtr *DefinitionOfCte(LogicalOperator &use) const;

private:
	bool IsPlain(const Expression &expression) const;

	ClientContext &context;
	unordered_map<idx_t, PlanPtr *> definitions;
};

} // namespace keyjoin
