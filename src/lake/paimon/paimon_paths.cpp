#include "lake/paimon/paimon_paths.hpp"

#include "lake/files/storage.hpp"

namespace keyjoin {

static string PaimonDataFolder(const PaimonVersion &version) {
	const auto inner = version.schema->Option("data-file.path-directory");
	return version.branch->root + (inner.empty() ? "" : "/" + inner);
}

static string EscapedForPaimon(string_view text) {
	string escaped;
	for (const char letter : text) {
		const auto code = static_cast<uint8_t>(letter);
		const bool is_special = code < ' ' || string_view("\"#%'*/:=?\\\x7F{}[]^").find(letter) != string_view::npos;
		escaped += is_special ? StringUtil::Format("%%%02X", code) : string(1, letter);
	}
	return escaped;
}

//! As Paimon's Java writer spells the common types.
static string SpellPartitionValue(const PaimonSchema &schema, const Value &value) {
	if (value.IsNull() || Trimmed(value.ToString()).empty()) {
		return schema.Option("partition.default-name", "__DEFAULT_PARTITION__");
	}
	const bool is_legacy = schema.Flag("partition.legacy-name", true);
	return is_legacy && value.type().id() == LogicalTypeId::DATE ? to_string(DateValue::Get(value).days)
	                                                             : value.ToString();
}

static bool HasOneSpelling(const BinaryColumn &column, const Value &value) {
	if (value.IsNull() || column.type.id() != LogicalTypeId::VARCHAR || column.is_padded) {
		return !value.IsNull() && column.type.IsIntegral();
	}
	auto &text = StringValue::Get(value);
	return !text.empty() && std::ranges::all_of(text, [](char letter) {
		return StringUtil::CharacterIsAlphaNumeric(letter) || letter == '-' || letter == '_' || letter == '.';
	});
}

PaimonPartition::PaimonPartition(const PaimonVersion &version, const vector<Value> &values)
    : folder {PaimonDataFolder(version)} {
	auto &schema = *version.schema;
	Constants by_id;
	for (idx_t i = 0; i < values.size(); i++) {
		auto &column = schema.partition[i];
		by_id[column.id] = values[i];
		identity += values[i].ToSQLString() + ",";
		folder.expected += "/" + EscapedForPaimon(schema.row.Find(column.id)->name) + "=" +
		                   EscapedForPaimon(SpellPartitionValue(schema, values[i]));
		folder.is_certain = folder.is_certain && HasOneSpelling(column, values[i]);
	}
	constants = make_shared_ptr<const Constants>(std::move(by_id));
}

PaimonPath PaimonPartition::PathOf(int64_t bucket, const string &file_name) const {
	return {folder.expected + "/bucket-" + (bucket < 0 ? "postpone" : to_string(bucket)) + "/" + file_name,
	        folder.is_certain};
}

static void NotePaimonFiles(ClientContext &context, const string &folder, idx_t depth, TextMap<string> &folders) {
	static constexpr idx_t MAX_DEPTH = 32;
	for (auto &entry : ListFolder(context, folder)) {
		if (!entry.is_folder) {
			folders[entry.name] = folder;
		} else if (depth == 0 ? entry.name.find('=') != string::npos : depth < MAX_DEPTH) {
			NotePaimonFiles(context, folder + "/" + entry.name, depth + 1, folders);
		}
	}
}

string PaimonPath::Locate(ScanContext &scan, const PaimonVersion &version) const {
	if (is_certain || FileExists(scan.client, expected)) {
		return expected;
	}
	// A file's name holds a UUID, so the name alone finds it.
	const auto root = PaimonDataFolder(version);
	const auto folders = scan.loaded.Get("folders " + root, [&] {
		auto by_file_name = make_shared_ptr<TextMap<string>>();
		NotePaimonFiles(scan.client, root, 0, *by_file_name);
		return by_file_name;
	});
	const auto found = folders->find(NameOf(expected));
	return found == folders->end() ? expected : found->second + "/" + found->first;
}

} // namespace keyjoin
