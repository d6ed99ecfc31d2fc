#pragma once

#include "duckdb/common/enums/join_type.hpp"
#include "duckdb/planner/joinside.hpp"
#include "rows/evaluator.hpp"

namespace keyjoin {

//! What a hinted join computes. Its first child probes, and its second is built on.
struct JoinSpec {
	//! INNER, LEFT, RIGHT, OUTER, or a semi or anti join that keeps either side.
	JoinType type;
	//! `=` or IS NOT DISTINCT FROM. Each operand is over its own side's columns. None in a nested loop.
	vector<JoinCondition> keys;
	//! Over the probe columns and then the build columns. May be null.
	unique_ptr<Expression> residual;
	vector<LogicalType> probe_types;
	vector<LogicalType> build_types;
	//! For EXPLAIN.
	string name;
	InsertionOrderPreservingMap<string> description;

	Evaluator ProbeKeys(ClientContext &context) const {
		return {context, keys, &JoinCondition::left};
	}
	Evaluator BuildKeys(ClientContext &context) const {
		return {context, keys, &JoinCondition::right};
	}
	//! The rows that a NULL under `=` keeps from matching.
	RowMask Unmatchable(DataChunk &key_values) const;
};

} // namespace keyjoin
