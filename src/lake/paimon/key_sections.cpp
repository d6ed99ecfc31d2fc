#include "lake/paimon/key_sections.hpp"

namespace keyjoin {

static bool KeyPrecedes(const vector<Value> &left, const vector<Value> &right) {
	return std::ranges::lexicographical_compare(left, right, [](const Value &first, const Value &second) {
		return !second.IsNull() && (first.IsNull() || first < second);
	});
}

vector<KeySection> SplitIntoSections(vector<const PaimonEntry *> files) {
	std::ranges::stable_sort(files, KeyPrecedes, &PaimonEntry::min_key);
	// A section's runs form a heap, with the one that ends first on top.
	const auto ends_later = [](const FileRun &left, const FileRun &right) {
		return KeyPrecedes(right.back()->max_key, left.back()->max_key);
	};
	vector<KeySection> sections;
	const vector<Value> *section_end = nullptr;
	for (auto *file : files) {
		if (!section_end || KeyPrecedes(*section_end, file->min_key)) {
			sections.emplace_back();
		}
		auto &runs = sections.back();
		if (!runs.empty() && KeyPrecedes(runs.front().back()->max_key, file->min_key)) {
			std::ranges::pop_heap(runs, ends_later);
		} else {
			runs.emplace_back();
		}
		runs.back().push_back(file);
		std::ranges::push_heap(runs, ends_later);
		section_end = !section_end || KeyPrecedes(*section_end, file->max_key) ? &file->max_key : section_end;
	}
	return sections;
}

} // namespace keyjoin
