#include "lake/paimon/merge/field_aggregator.hpp"

#include "lake/files/legacy_time.hpp"

namespace keyjoin {

FieldAggregator::FieldAggregator(const PaimonSchema &schema, const Field &field, idx_t column, string function_p)
    : function(std::move(function_p)), column_name(field.name), column(column),
      ignores_retractions(schema.Flag("fields." + field.name + ".ignore-retract")),
      delimiter(schema.Option("fields." + field.name + ".list-agg-delimiter", ",")) {
	static const std::map<string, Kind> KINDS {{"primary-key", KEY},
	                                           {"last_value", LAST},
	                                           {"last_non_null_value", LAST_NON_NULL},
	                                           {"first_value", FIRST},
	                                           {"first_non_null_value", FIRST_NON_NULL},
	                                           {"first_not_null_value", FIRST_NON_NULL},
	                                           {"min", MIN},
	                                           {"max", MAX},
	                                           {"bool_and", MIN},
	                                           {"bool_or", MAX},
	                                           {"sum", SUM},
	                                           {"product", PRODUCT},
	                                           {"listagg", LISTAGG}};
	const auto found = KINDS.find(function);
	if (found == KINDS.end()) {
		Refuse("the aggregate function");
	}
	kind = found->second;
	auto &type = field.type;
	if ((kind == SUM && !type.IsNumeric()) || (kind == PRODUCT && !type.IsIntegral() && !type.IsFloating()) ||
	    (kind == LISTAGG && type.id() != LogicalTypeId::VARCHAR)) {
		Refuse("the type " + type.ToString() + " in");
	}
	if (kind == LISTAGG && schema.Flag("fields." + field.name + ".distinct")) {
		Refuse("the option distinct of");
	}
	if (kind == MIN || kind == MAX) {
		order.columns = {column};
	}
}

void FieldAggregator::Refuse(const string &what) const {
	throw Unreadable(what + " " + function + " of the column " + column_name);
}

void FieldAggregator::Start(StagedRecords &records) {
	values = &records.columns.data[column];
	null_record = records.NullRecord();
	order.Start(records.columns);
}

RecordId FieldAggregator::Add(RecordId total, RecordId next) {
	switch (kind) {
	case KEY:
	case LAST:
		return next;
	case LAST_NON_NULL:
		return IsNull(next) ? total : next;
	case FIRST:
		return std::exchange(has_first, true) ? total : next;
	case FIRST_NON_NULL:
		return IsNull(next) || std::exchange(has_first, true) ? total : next;
	case LISTAGG:
		return Concatenate(total, next);
	default:
		return IsNull(total) ? next : IsNull(next) ? total : Combine(total, next);
	}
}

RecordId FieldAggregator::Combine(RecordId total, RecordId next) {
	if (kind == MIN || kind == MAX) {
		return (order[total] < order[next]) == (kind == MIN) ? total : next;
	}
	return Calculate(kind == SUM ? ADD : MULTIPLY, total, next);
}

RecordId FieldAggregator::Retract(RecordId total, RecordId taken_back) {
	if (ignores_retractions) {
		return total;
	}
	switch (kind) {
	case KEY:
		return taken_back;
	case LAST:
		return null_record;
	case LAST_NON_NULL:
		return IsNull(taken_back) ? total : null_record;
	case SUM:
		return IsNull(taken_back) ? total
		       : IsNull(total)    ? Calculate(NEGATE, taken_back, taken_back)
		                          : Calculate(SUBTRACT, total, taken_back);
	case PRODUCT:
		return IsNull(total) || IsNull(taken_back) ? total : Calculate(DIVIDE, total, taken_back);
	default:
		Refuse("a retraction without ignore-retract in");
	}
}

//! By Java's Character.isWhitespace.
static bool IsBlankInJava(string_view text) {
	static constexpr string_view WIDE_SPACES =
	    "\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2008\u2009\u200A\u2028\u2029\u205F\u3000";
	static constexpr idx_t WIDE_BYTES = 3;
	while (!text.empty()) {
		if (string_view("\t\n\v\f\r\x1C\x1D\x1E\x1F ").find(text[0]) != string_view::npos) {
			text.remove_prefix(1);
		} else if (text.size() >= WIDE_BYTES && WIDE_SPACES.find(text.substr(0, WIDE_BYTES)) != string_view::npos) {
			text.remove_prefix(WIDE_BYTES);
		} else {
			return false;
		}
	}
	return true;
}

RecordId FieldAggregator::Concatenate(RecordId total, RecordId next) {
	auto *texts = FlatVector::GetData<string_t>(*values);
	if (IsNull(next) || IsBlankInJava(View(texts[next]))) {
		return total;
	}
	if (IsNull(total) || IsBlankInJava(View(texts[total]))) {
		return next;
	}
	texts[total] = StringVector::AddString(*values, texts[total].GetString() + delimiter + texts[next].GetString());
	return total;
}

template <class T>
optional<T> FieldAggregator::ResultOf(Operation operation, T left, T right) {
	if constexpr (std::is_floating_point_v<T>) {
		switch (operation) {
		case ADD:
			return left + right;
		case SUBTRACT:
			return left - right;
		case NEGATE:
			return -left;
		case MULTIPLY:
			return left * right;
		default:
			return left / right;
		}
	} else {
		T result = 0;
		bool overflows = false;
		if (operation == ADD) {
			overflows = __builtin_add_overflow(left, right, &result);
		} else if (operation == SUBTRACT) {
			overflows = __builtin_sub_overflow(left, right, &result);
		} else if (operation == MULTIPLY) {
			overflows = __builtin_mul_overflow(left, right, &result);
		} else if (operation == NEGATE || right == -1) {
			overflows = __builtin_sub_overflow(0, left, &result);
		} else if (right == 0) {
			overflows = true;
		} else {
			result = static_cast<T>(left / right);
		}
		return overflows ? std::nullopt : optional(result);
	}
}

template <class T>
void FieldAggregator::CalculateAs(Operation operation, RecordId target, RecordId operand) {
	// hugeint_t has the layout of __int128, and not its alignment.
	const auto place = [&](RecordId record) {
		return FlatVector::GetData(*values) + record * sizeof(T);
	};
	const auto has_too_many_digits = [&](__int128 number) {
		const auto bound =
		    Load<__int128>(const_data_ptr_cast(&Hugeint::POWERS_OF_TEN[DecimalType::GetWidth(values->GetType())]));
		return number >= bound || number <= -bound;
	};
	const auto result = ResultOf(operation, Load<T>(place(target)), Load<T>(place(operand)));
	if (!result ||
	    (values->GetType().id() == LogicalTypeId::DECIMAL && has_too_many_digits(static_cast<__int128>(*result)))) {
		Refuse("a result out of range in");
	}
	Store(*result, place(target));
}

RecordId FieldAggregator::Calculate(Operation operation, RecordId target, RecordId operand) {
	switch (values->GetType().InternalType()) {
	case PhysicalType::INT8:
		CalculateAs<int8_t>(operation, target, operand);
		break;
	case PhysicalType::INT16:
		CalculateAs<int16_t>(operation, target, operand);
		break;
	case PhysicalType::INT32:
		CalculateAs<int32_t>(operation, target, operand);
		break;
	case PhysicalType::INT64:
		CalculateAs<int64_t>(operation, target, operand);
		break;
	case PhysicalType::INT128:
		CalculateAs<__int128>(operation, target, operand);
		break;
	case PhysicalType::FLOAT:
		CalculateAs<float>(operation, target, operand);
		break;
	default:
		CalculateAs<double>(operation, target, operand);
	}
	return target;
}

} // namespace keyjoin
