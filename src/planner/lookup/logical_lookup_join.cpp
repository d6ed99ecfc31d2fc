#include "planner/lookup/logical_lookup_join.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "duckdb/execution/operator/projection/physical_projection.hpp"
#include "duckdb/execution/physical_plan_generator.hpp"
#include "lookup/join/physical_lookup_join.hpp"
#include "pipeline/runtime/batch_context.hpp"

namespace keyjoin {

static vector<ColumnBinding> BindingsWithOutputs(LogicalOperator &join, idx_t table_index, idx_t output_count) {
	auto bindings = join.children[0]->GetColumnBindings();
	std::ranges::copy(LogicalOperator::GenerateColumnBindings(table_index, output_count), std::back_inserter(bindings));
	return bindings;
}

static vector<LogicalType> TypesWithOutputs(LogicalOperator &join, idx_t output_count) {
	auto types = join.children[0]->types;
	for (idx_t i = 0; i < output_count; i++) {
		types.push_back(join.expressions[i]->return_type);
	}
	return types;
}

ExpressionPtr LogicalLookupJoin::Target::MatchFlag() const {
	return ColumnRef(LogicalType::BOOLEAN, {lookup_index, table->columns.size()}, "matched");
}

ExpressionPtr LogicalLookupJoin::Target::Error() const {
	return ColumnRef(LogicalType::VARCHAR, {lookup_index, table->columns.size() + 1}, "_error");
}

optional<idx_t> LogicalLookupJoin::Target::ColumnOf(const Expression &expression) const {
	const auto *column = dynamic_cast<const BoundColumnRefExpression *>(&expression);
	return column && column->binding.table_index == lookup_index ? optional(column->binding.column_index)
	                                                             : std::nullopt;
}

LogicalLookupJoin::LogicalLookupJoin(JoinType join_type, Target target, idx_t table_index, Expressions outputs,
                                     Expressions conditions)
    : join_type(join_type), target(std::move(target)), table_index(table_index), output_count(outputs.size()) {
	expressions = std::move(outputs);
	while (expressions.size() < output_count + PART_COUNT) {
		expressions.push_back(Constant(Value()));
	}
	AddConjuncts(expressions, std::move(conditions));
}

Expressions LogicalLookupJoin::TakeConditions() {
	Expressions conditions;
	for (auto &condition : Conditions()) {
		AddConjuncts(conditions, std::move(condition));
	}
	expressions.resize(output_count + PART_COUNT);
	return conditions;
}

InsertionOrderPreservingMap<string> LogicalLookupJoin::ParamsToString() const {
	InsertionOrderPreservingMap<string> params;
	params["Join Type"] = JoinTypeToString(join_type);
	params["Table"] = target.table->name;
	params["Conditions"] = JoinWith(std::span(expressions).subspan(output_count + PART_COUNT), "\n",
	                                [](auto &condition) { return condition->ToString(); });
	return params;
}

vector<ColumnBinding> LogicalLookupJoin::GetColumnBindings() {
	return BindingsWithOutputs(*this, table_index, output_count);
}

void LogicalLookupJoin::ResolveTypes() {
	types = TypesWithOutputs(*this, output_count);
}

void LogicalLookupJoin::ResolveColumnBindings(ColumnBindingResolver &, vector<ColumnBinding> &) {
	throw NamedError("EXTERNAL_LOOKUP_JOIN_UNSUPPORTED.OPTIMIZER_DISABLED", {target.table->name});
}

PhysicalOperator &LogicalLookupJoin::CreatePlan(ClientContext &, PhysicalPlanGenerator &) {
	throw InternalException("A lookup join was not prepared");
}

LogicalPreparedLookupJoin::LogicalPreparedLookupJoin(JoinPlan plan, idx_t table_index, Expressions outputs,
                                                     InsertionOrderPreservingMap<string> description)
    : plan(std::move(plan)), table_index(table_index), description(std::move(description)) {
	expressions = std::move(outputs);
}

vector<ColumnBinding> LogicalPreparedLookupJoin::GetColumnBindings() {
	return BindingsWithOutputs(*this, table_index, expressions.size());
}

void LogicalPreparedLookupJoin::ResolveTypes() {
	types = TypesWithOutputs(*this, expressions.size());
}

PhysicalOperator &LogicalPreparedLookupJoin::CreatePlan(ClientContext &context, PhysicalPlanGenerator &planner) {
	if (auto pipeline = BatchContext::Of(context)) {
		pipeline->has_lookups = true;
	}
	auto &child = planner.CreatePlan(*children[0]);
	auto &join = planner.Make<PhysicalLookupJoin>(child, std::move(plan), description,
	                                              PhysicalPlanGenerator::UseBatchIndex(context, child));
	Expressions columns;
	for (auto &type : child.types) {
		columns.push_back(make_uniq<BoundReferenceExpression>(type, columns.size()));
	}
	std::ranges::move(expressions, std::back_inserter(columns));
	auto &projection = planner.Make<PhysicalProjection>(types, std::move(columns), join.estimated_cardinality);
	projection.children.push_back(join);
	return projection;
}

} // namespace keyjoin
