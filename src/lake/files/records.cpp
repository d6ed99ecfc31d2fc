#include "lake/files/records.hpp"

#include "lake/files/storage.hpp"

namespace keyjoin {

void Cell::ThrowMissing() const {
	throw BadRecord("a record has no valid " + string(name));
}

Cell Cell::ChildOrAbsent(optional_ptr<const Field> child, string_view child_name) const {
	return child ? At(static_cast<idx_t>(child.get() - field->children.data())) : Cell(child_name);
}

Cell Cell::operator[](string_view child_name) const {
	return ChildOrAbsent(Holds(PhysicalType::STRUCT) ? field->Find(child_name) : nullptr, child_name);
}

Cell Cell::Get(FieldId id, string_view child_name) const {
	if (!Holds(PhysicalType::STRUCT) || field->children[0].id == NO_FIELD_ID) {
		return (*this)[child_name];
	}
	return ChildOrAbsent(field->Find(id), child_name);
}

Cell Cell::At(idx_t position) const {
	if (!Holds(PhysicalType::STRUCT) || position >= field->children.size()) {
		ThrowMissing();
	}
	return {field->children[position], *StructVector::GetEntries(*values)[position], row};
}

idx_t Cell::ElementCount() const {
	if (*this && !Holds(PhysicalType::LIST)) {
		ThrowMissing();
	}
	return *this ? FlatVector::GetData<list_entry_t>(*values)[row].length : 0;
}

Cell Cell::Element(idx_t position) const {
	if (position >= ElementCount()) {
		ThrowMissing();
	}
	return {field->children[0], ListVector::GetEntry(*values),
	        FlatVector::GetData<list_entry_t>(*values)[row].offset + position};
}

vector<Cell> Cell::Elements() const {
	vector<Cell> elements;
	for (idx_t i = 0; i < ElementCount(); i++) {
		elements.push_back(Element(i));
	}
	return elements;
}

int64_t Cell::Integer() const {
	if (Holds(PhysicalType::INT64)) {
		return FlatVector::GetDataUnsafe<int64_t>(*values)[row];
	}
	if (Holds(PhysicalType::INT32)) {
		return FlatVector::GetDataUnsafe<int32_t>(*values)[row];
	}
	if (!Holds(PhysicalType::INT8) && !Holds(PhysicalType::BOOL)) {
		ThrowMissing();
	}
	return FlatVector::GetDataUnsafe<int8_t>(*values)[row];
}

idx_t Cell::Count() const {
	const auto number = Integer();
	if (number < 0) {
		ThrowMissing();
	}
	return static_cast<idx_t>(number);
}

string_view Cell::Bytes() const {
	if (!Holds(PhysicalType::VARCHAR)) {
		ThrowMissing();
	}
	return View(FlatVector::GetData<string_t>(*values)[row]);
}

void ForEachRecord(FileReader &file, const std::function<void(const Cell &)> &visit) {
	Reading(file.path, [&] {
		if (file.schema.children.empty()) {
			throw BadRecord("its records have no fields");
		}
		ColumnSelection selection {.may_match = [](auto &) { return true; }};
		for (idx_t i = 0; i < file.schema.children.size(); i++) {
			selection.columns.push_back(i);
		}
		file.Start(selection);
		Vector records(file.schema.type, idx_t {1});
		while (auto chunk = file.Next()) {
			for (idx_t i = 0; i < chunk->ColumnCount(); i++) {
				StructVector::GetEntries(records)[i]->Reference(chunk->data[i]);
			}
			for (idx_t row = 0; row < chunk->size(); row++) {
				visit(Cell(file.schema, records, row));
			}
		}
	});
}

} // namespace keyjoin
