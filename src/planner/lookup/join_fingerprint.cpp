#include "planner/lookup/join_fingerprint.hpp"

#include "duckdb/common/serializer/binary_serializer.hpp"
#include "duckdb/common/serializer/memory_stream.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "lookup/column_filters.hpp"

namespace keyjoin {

//! An expression's text leaves things out, such as the body of a lambda, so we take its serialized form.
static void AddExpression(MemoryStream &stream, const Expression &expression) {
	auto anonymous = expression.Copy();
	ExpressionIterator::EnumerateExpression(anonymous, [](Expression &part) {
		part.ClearAlias();
		part.SetQueryLocation({});
	});
	BinarySerializer::Serialize(*anonymous, stream);
}

string JoinFingerprint(ClientContext &context, const JoinPlan &plan, const LookupOffer &offer) {
	MemoryStream stream;
	const auto add_text = [&](const string &text) {
		stream.WriteData(const_data_ptr_cast(text.c_str()), text.size() + 1);
	};
	add_text(plan.table->name);
	add_text(plan.table->identity);
	add_text(plan.NeedsOnlyExistence() ? "first row" : "all rows");
	for (const auto *setting : {"TimeZone", "Calendar"}) {
		Value value;
		context.TryGetCurrentSetting(setting, value);
		add_text(value.ToString());
	}
	for (auto column : offer.columns) {
		add_text(plan.table->columns[column].name + " " + plan.table->columns[column].type.ToString());
	}
	for (auto position : plan.kept_columns) {
		add_text("kept " + to_string(position));
	}
	for (auto &filter : offer.filters) {
		add_text(DescribeFilter(*plan.table, filter));
	}
	for (auto &key : plan.keys) {
		AddExpression(stream, *key.stored_value);
	}
	add_text("where");
	if (plan.stored_condition) {
		AddExpression(stream, *plan.stored_condition);
	}
	return {const_char_ptr_cast(stream.GetData()), stream.GetPosition()};
}

} // namespace keyjoin
