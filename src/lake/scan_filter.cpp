#include "lake/scan_filter.hpp"

#include "duckdb/execution/expression_executor.hpp"
#include "duckdb/planner/expression/list.hpp"
#include "duckdb/planner/expression_iterator.hpp"

namespace keyjoin {
namespace {

class Simplifier {
public:
	Predicate Simplify(const Expression &condition) {
		switch (condition.GetExpressionClass()) {
		case ExpressionClass::BOUND_CONJUNCTION: {
			Predicate result {condition.type == ExpressionType::CONJUNCTION_AND ? Predicate::AND : Predicate::OR};
			for (auto &child : condition.Cast<BoundConjunctionExpression>().children) {
				result.children.push_back(Simplify(*child));
			}
			return result;
		}
		case ExpressionClass::BOUND_COMPARISON: {
			auto &comparison = condition.Cast<BoundComparisonExpression>();
			return FieldOf(*comparison.left)
			           ? Compare(*comparison.left, condition.type, *comparison.right)
			           : Compare(*comparison.right, FlipComparisonExpression(condition.type), *comparison.left);
		}
		case ExpressionClass::BOUND_BETWEEN: {
			auto &between = condition.Cast<BoundBetweenExpression>();
			return {.children = {Compare(*between.input, between.LowerComparisonType(), *between.lower),
			                     Compare(*between.input, between.UpperComparisonType(), *between.upper)}};
		}
		case ExpressionClass::BOUND_OPERATOR:
			return SimplifyOperator(condition.Cast<BoundOperatorExpression>());
		case ExpressionClass::BOUND_FUNCTION:
			return SimplifyPrefix(condition.Cast<BoundFunctionExpression>());
		default:
			return Compare(condition, ExpressionType::COMPARE_EQUAL, BoundConstantExpression(Value::BOOLEAN(true)));
		}
	}

	bool is_exact = true;

private:
	static optional<FieldId> FieldOf(const Expression &expression) {
		if (expression.GetExpressionClass() != ExpressionClass::BOUND_REF || expression.return_type.IsNested()) {
			return std::nullopt;
		}
		return static_cast<FieldId>(expression.Cast<BoundReferenceExpression>().index);
	}

	//! NULL unless it is a constant of that type.
	static Value ConstantOf(const Expression &expression, const LogicalType &type) {
		return expression.GetExpressionClass() == ExpressionClass::BOUND_CONSTANT && expression.return_type == type
		           ? expression.Cast<BoundConstantExpression>().value
		           : Value();
	}

	Predicate Unknown() {
		is_exact = false;
		return {};
	}

	Predicate Compare(const Expression &column, ExpressionType comparison, const Expression &constant) {
		using enum ExpressionType;
		static const std::map<ExpressionType, Predicate::Kind> KINDS {
		    {COMPARE_EQUAL, Predicate::IN},
		    {COMPARE_NOT_DISTINCT_FROM, Predicate::IN},
		    {COMPARE_NOTEQUAL, Predicate::NOT_EQUAL},
		    {COMPARE_LESSTHAN, Predicate::BELOW},
		    {COMPARE_GREATERTHAN, Predicate::ABOVE},
		    {COMPARE_LESSTHANOREQUALTO, Predicate::AT_MOST},
		    {COMPARE_GREATERTHANOREQUALTO, Predicate::AT_LEAST}};
		const auto field = FieldOf(column);
		const auto value = ConstantOf(constant, column.return_type);
		const auto kind = KINDS.find(comparison);
		return field && !value.IsNull() && kind != KINDS.end() ? Predicate {kind->second, *field, {value}} : Unknown();
	}

	Predicate SimplifyOperator(const BoundOperatorExpression &call) {
		using enum ExpressionType;
		auto &column = *call.children[0];
		const auto field = FieldOf(column);
		if (call.type == OPERATOR_NOT) {
			return Compare(column, COMPARE_EQUAL, BoundConstantExpression(Value::BOOLEAN(false)));
		}
		if (field && (call.type == OPERATOR_IS_NULL || call.type == OPERATOR_IS_NOT_NULL)) {
			return {call.type == OPERATOR_IS_NULL ? Predicate::IS_NULL : Predicate::NOT_NULL, *field};
		}
		vector<Value> values;
		for (auto &child : std::span(call.children).subspan(1)) {
			values.push_back(ConstantOf(*child, column.return_type));
		}
		return field && call.type == COMPARE_IN && std::ranges::none_of(values, &Value::IsNull)
		           ? Predicate::In(*field, std::move(values))
		           : Unknown();
	}

	//! `LIKE 'abc%'` is from 'abc' to below 'abd'.
	Predicate SimplifyPrefix(const BoundFunctionExpression &call) {
		auto range = Unknown();
		if (call.function.name != "prefix" && call.function.name != "starts_with") {
			return range;
		}
		auto &column = *call.children[0];
		range.And(Compare(column, ExpressionType::COMPARE_GREATERTHANOREQUALTO, *call.children[1]));
		const auto start = ConstantOf(*call.children[1], LogicalType::VARCHAR);
		if (auto end = start.IsNull() ? "" : StringValue::Get(start);
		    !end.empty() && static_cast<uint8_t>(end.back()) < 0x7F) {
			end.back()++;
			range.And(Compare(column, ExpressionType::COMPARE_LESSTHAN, BoundConstantExpression(Value(end))));
		}
		return range;
	}
};

} // namespace

void ScanFilter::Add(unique_ptr<Expression> condition) {
	if (!condition->IsConsistent() || condition->HasParameter() ||
	    std::ranges::any_of(conditions, [&](auto &known) { return known.expression->Equals(*condition); })) {
		return;
	}
	Simplifier simplifier;
	simplified.And(simplifier.Simplify(*condition).Map(std::identity()));
	conditions.push_back({std::move(condition), simplifier.is_exact});
}

void ScanFilter::Add(Predicate keys) {
	simplified.And(std::move(keys));
	has_keys = true;
}

//! False if it refers to another column.
static bool PutConstants(unique_ptr<Expression> &expression, const Constants &constants) {
	if (expression->GetExpressionClass() == ExpressionClass::BOUND_REF) {
		const auto found = constants.find(static_cast<FieldId>(expression->Cast<BoundReferenceExpression>().index));
		if (found != constants.end()) {
			expression = make_uniq<BoundConstantExpression>(found->second);
		}
		return found != constants.end();
	}
	bool is_complete = true;
	ExpressionIterator::EnumerateChildren(*expression, [&](unique_ptr<Expression> &child) {
		is_complete = is_complete && PutConstants(child, constants);
	});
	return is_complete;
}

bool ScanFilter::Admits(ClientContext &context, const Constants &partition) const {
	return simplified.MayMatch(partition) && std::ranges::all_of(conditions, [&](auto &condition) {
		       if (condition.is_simple || partition.empty()) {
			       return true;
		       }
		       auto copy = condition.expression->Copy();
		       Value result;
		       // One that fails may be guarded by another, so the rows decide.
		       return !PutConstants(copy, partition) || !copy->IsFoldable() ||
		              !ExpressionExecutor::TryEvaluateScalar(context, *copy, result) ||
		              (!result.IsNull() && result.GetValue<bool>());
	       });
}

bool ScanFilter::operator==(const ScanFilter &other) const {
	return !has_keys && !other.has_keys &&
	       std::ranges::is_permutation(conditions, other.conditions, [](auto &left, auto &right) {
		       return left.expression->Equals(*right.expression);
	       });
}

} // namespace keyjoin
