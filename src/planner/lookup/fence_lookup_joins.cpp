#include "planner/lookup/fence_lookup_joins.hpp"

#include "duckdb/planner/binder.hpp"
#include "planner/lookup/logical_lookup_join.hpp"

namespace keyjoin {

//! Join elimination assumes that an operator with one child keeps distinct rows distinct, which a join to several
//! matches does not. It follows only bare columns, so a COALESCE that changes nothing hides them from it.
static void HideDistinctness(LogicalOperator &fence) {
	if (!AnyOperator(fence, [](LogicalOperator &op) {
		    return op.type == LogicalOperatorType::LOGICAL_DISTINCT ||
		           op.type == LogicalOperatorType::LOGICAL_AGGREGATE_AND_GROUP_BY;
	    })) {
		return;
	}
	for (auto &column : fence.expressions) {
		auto hidden = make_uniq<BoundOperatorExpression>(ExpressionType::OPERATOR_COALESCE, column->return_type);
		hidden->children.push_back(column->Copy());
		hidden->children.push_back(std::move(column));
		column = std::move(hidden);
	}
}

static void Fence(Binder &binder, PlanPtr &root, PlanPtr &op) {
	for (auto &child : op->children) {
		Fence(binder, root, child);
	}
	auto *join = dynamic_cast<LogicalLookupJoin *>(op.get());
	if (join && !std::exchange(join->is_fenced, true)) {
		AddFence(binder, root, join->children[0]);
		HideDistinctness(*join->children[0]);
		AddFence(binder, root, op);
	}
}

void FenceLookupJoins(Binder &binder, PlanPtr &plan) {
	Fence(binder, plan, plan);
}

} // namespace keyjoin
