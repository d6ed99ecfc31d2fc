#include "planner/lookup/lift_from_lateral.hpp"

#include "duckdb/planner/operator/logical_dependent_join.hpp"
#include "planner/lookup/lookup_join_builder.hpp"

namespace keyjoin {

static bool IsLateralCrossProduct(const LogicalOperator &op) {
	const auto *join = dynamic_cast<const LogicalDependentJoin *>(&op);
	return join && join->is_lateral_join && join->join_type == JoinType::INNER && join->conditions.empty() &&
	       join->arbitrary_expressions.empty();
}

//! Whether `op` is a join to a lookup table, or lies on the way from one up through left sides.
static bool LeadsToLookupJoin(LogicalOperator &op) {
	if (op.type == LogicalOperatorType::LOGICAL_FILTER) {
		return LeadsToLookupJoin(*op.children[0]);
	}
	const bool treats_rows_alone = IsJoin(op) && !IsRightOuterJoin(JoinTypeOf(op)) &&
	                               op.type != LogicalOperatorType::LOGICAL_POSITIONAL_JOIN &&
	                               op.type != LogicalOperatorType::LOGICAL_DEPENDENT_JOIN;
	if (!treats_rows_alone) {
		return false;
	}
	return LookedUpRelation(*op.children[1]) ||
	       (!RefersToEnclosingQuery(*op.children[1]) && LeadsToLookupJoin(*op.children[0]));
}

//! The columns of `tables` are now inputs of `op`, and no longer those of an enclosing query.
static void MakeColumnsLocal(LogicalOperator &op, const TableSet &tables) {
	LogicalOperatorVisitor::EnumerateExpressions(op, [&](ExpressionPtr *expression) {
		ReplaceColumns(*expression, [&](BoundColumnRefExpression &column) -> ExpressionPtr {
			column.depth = tables.contains(column.binding.table_index) ? 0 : column.depth;
			return nullptr;
		});
	});
}

//! A comparison join wants each side of a condition over one child, which the moved columns may upset.
static PlanPtr WithLocalColumns(PlanPtr op, const TableSet &tables) {
	if (op->type == LogicalOperatorType::LOGICAL_COMPARISON_JOIN && JoinTypeOf(*op) != JoinType::MARK) {
		auto join = make_uniq<LogicalAnyJoin>(JoinTypeOf(*op));
		auto conditions = TakeJoinConditions(*op);
		join->condition = conditions.empty() ? Constant(Value::BOOLEAN(true)) : AllOf(std::move(conditions));
		join->children = std::move(op->children);
		op = std::move(join);
	}
	MakeColumnsLocal(*op, tables);
	return op;
}

void LiftLookupJoinsFromLateral(PlanPtr &plan) {
	if (IsLateralCrossProduct(*plan) && LeadsToLookupJoin(*plan->children[1])) {
		auto lifted = WithLocalColumns(std::move(plan->children[1]), OutputTables(*plan->children[0]));
		plan->children[1] = std::move(lifted->children[0]);
		if (!RefersToEnclosingQuery(*plan->children[1])) {
			plan = make_uniq<LogicalCrossProduct>(std::move(plan->children[0]), std::move(plan->children[1]));
		}
		lifted->children[0] = std::move(plan);
		plan = std::move(lifted);
	}
	for (auto &child : plan->children) {
		LiftLookupJoinsFromLateral(child);
	}
}

} // namespace keyjoin
