#include "planner/self_join/plain_plans.hpp"

#include "duckdb/execution/expression_executor.hpp"
#include "duckdb/function/cast_rules.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "duckdb/planner/logical_operator_visitor.hpp"
#include "planner/hints/attach_hints.hpp"

namespace keyjoin {

ExpressionPtr ScannedRelation::Inlined(const Expression &expression) const {
	auto inlined = expression.Copy();
	InlineColumns(inlined, table_index, outputs);
	return inlined;
}

bool ScannedRelation::HasSameSource(const ScannedRelation &other) const {
	auto &left = (*scan)->Cast<LogicalGet>();
	auto &right = (*other.scan)->Cast<LogicalGet>();
	return left.GetTable() == right.GetTable() && left.parameters == right.parameters &&
	       left.named_parameters == right.named_parameters && left.returned_types == right.returned_types;
}

PlainPlans::PlainPlans(ClientContext &context, LogicalOperator &plan) : context(context) {
	ForEachOperator(plan, [&](LogicalOperator &op) {
		if (op.type == LogicalOperatorType::LOGICAL_MATERIALIZED_CTE) {
			definitions[op.Cast<LogicalCTE>().table_index] = &op.children.front();
		}
	});
}

PlanPtr *PlainPlans::DefinitionOfCte(LogicalOperator &use) const {
	const auto *cte = dynamic_cast<LogicalCTERef *>(&use);
	return cte && definitions.contains(cte->cte_index) ? definitions.at(cte->cte_index) : nullptr;
}

static bool CannotFail(const BoundCastExpression &cast) {
	auto &source = cast.child->return_type;
	return cast.try_cast || (source.IsIntegral() && cast.return_type.IsIntegral() &&
	                         CastRules::ImplicitCast(source, cast.return_type) >= 0);
}

bool PlainPlans::IsPlain(const Expression &expression) const {
	static constexpr std::array OPERATORS {ExpressionType::OPERATOR_NOT,         ExpressionType::OPERATOR_IS_NULL,
	                                       ExpressionType::OPERATOR_IS_NOT_NULL, ExpressionType::OPERATOR_COALESCE,
	                                       ExpressionType::COMPARE_IN,           ExpressionType::COMPARE_NOT_IN};
	if (expression.IsFoldable()) {
		Value value;
		// A hint asks for its join to be run.
		return !CarriedJoin(expression) && ExpressionExecutor::TryEvaluateScalar(context, expression, value);
	}
	const auto kind = expression.GetExpressionClass();
	bool is_plain = kind == ExpressionClass::BOUND_COLUMN_REF || kind == ExpressionClass::BOUND_COMPARISON ||
	                kind == ExpressionClass::BOUND_CONJUNCTION || kind == ExpressionClass::BOUND_BETWEEN ||
	                (kind == ExpressionClass::BOUND_CAST && CannotFail(expression.Cast<BoundCastExpression>())) ||
	                std::ranges::count(OPERATORS, expression.GetExpressionType()) > 0;
	ExpressionIterator::EnumerateChildren(expression, [&](const Expression &child) { is_plain &= IsPlain(child); });
	return is_plain;
}

bool PlainPlans::IsPlain(LogicalOperator &op) const {
	if (auto *definition = DefinitionOfCte(op)) {
		return IsPlain(**definition);
	}
	if (op.type == LogicalOperatorType::LOGICAL_MATERIALIZED_CTE) {
		return IsPlain(*op.children[1]);
	}
	if (op.type == LogicalOperatorType::LOGICAL_GET) {
		auto &name = op.Cast<LogicalGet>().function.name;
		return name == "seq_scan" || name == "parquet_scan" || name == "read_parquet";
	}
	bool is_plain = op.type == LogicalOperatorType::LOGICAL_PROJECTION ||
	                op.type == LogicalOperatorType::LOGICAL_FILTER || IsPlainInnerJoin(op);
	LogicalOperatorVisitor::EnumerateExpressions(op, [&](ExpressionPtr *each) { is_plain &= IsPlain(**each); });
	return is_plain && std::ranges::all_of(op.children, [&](auto &child) { return IsPlain(*child); });
}

optional<ScannedRelation> PlainPlans::AsScan(PlanPtr &op) const {
	if (op->type == LogicalOperatorType::LOGICAL_GET) {
		auto &get = op->Cast<LogicalGet>();
		ScannedRelation relation {.scan = &op, .table_index = get.table_index};
		for (auto &column : get.GetColumnIds()) {
			relation.outputs.push_back(
			    ColumnRef(get.GetColumnType(column), {0, column.GetPrimaryIndex()}, get.GetColumnName(column)));
		}
		return relation;
	}
	auto *definition = DefinitionOfCte(*op);
	auto relation = definition                 ? AsScan(*definition)
	                : op->children.size() == 1 ? AsScan(op->children[0])
	                                           : std::nullopt;
	if (!relation) {
		return relation;
	}
	Expressions inlined;
	for (auto &expression : op->expressions) {
		inlined.push_back(relation->Inlined(*expression));
	}
	if (op->type == LogicalOperatorType::LOGICAL_FILTER) {
		AddConjuncts(relation->conditions, std::move(inlined));
		return relation;
	}
	if (definition) {
		relation->is_shared = true;
	} else {
		relation->outputs = std::move(inlined);
	}
	relation->table_index = op->GetTableIndex()[0];
	return relation;
}

} // namespace keyjoin
