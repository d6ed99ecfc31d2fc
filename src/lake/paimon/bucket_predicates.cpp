#include "lake/paimon/bucket_predicates.hpp"

namespace keyjoin {

using BucketKeys = vector<vector<Value>>;

static optional<BucketKeys> CombinationsOfValues(const Predicate &predicate, const BinaryLayout &columns) {
	// More combinations than a lookup has keys would reach every bucket anyway.
	static constexpr idx_t MAX_KEYS = 65536;
	BucketKeys keys(1);
	for (auto &column : columns) {
		const auto values = predicate.ValuesOf(column.id);
		if (!values || keys.size() * values->size() > MAX_KEYS ||
		    std::ranges::any_of(*values, [&](auto &value) { return value.type() != column.type; })) {
			return std::nullopt;
		}
		BucketKeys longer;
		for (auto &key : keys) {
			for (auto &value : *values) {
				longer.emplace_back(key).push_back(value);
			}
		}
		keys = std::move(longer);
	}
	return keys;
}

//! `(a = 1 AND b = 2) OR (a = 3 AND b = 4)` has four combinations of values, and only two keys.
static optional<BucketKeys> PossibleBucketKeys(const Predicate &predicate, const BinaryLayout &columns) {
	if (predicate.kind == Predicate::OR) {
		BucketKeys keys;
		for (auto &alternative : predicate.children) {
			const auto more = PossibleBucketKeys(alternative, columns);
			if (!more) {
				return std::nullopt;
			}
			keys.insert(keys.end(), more->begin(), more->end());
		}
		return keys;
	}
	auto fewest = CombinationsOfValues(predicate, columns);
	for (auto &condition : predicate.children) {
		auto keys = columns.size() > 1 ? PossibleBucketKeys(condition, columns) : std::nullopt;
		if (keys && (!fewest || keys->size() < fewest->size())) {
			fewest = std::move(keys);
		}
	}
	return fewest;
}

BucketPredicates::BucketPredicates(const Predicate &predicate, BinaryLayout bucket_key_p)
    : whole(make_shared_ptr<const Predicate>(predicate)), bucket_key(std::move(bucket_key_p)),
      keys(bucket_key.empty() ? std::nullopt : PossibleBucketKeys(predicate, bucket_key)) {
}

BucketPredicates::ByNumber BucketPredicates::ShareOut(int64_t bucket_count) const {
	std::map<int64_t, vector<vector<Value>>> columns_by_bucket;
	for (auto &key : keys.value()) {
		auto &columns = columns_by_bucket[std::abs(HashOfBinaryRow(key, bucket_key) % bucket_count)];
		columns.resize(key.size());
		for (idx_t i = 0; i < key.size(); i++) {
			columns[i].push_back(key[i]);
		}
	}
	const auto without_keys = whole->Map([&](const Predicate &part) {
		const bool lists_keys =
		    part.kind == Predicate::IN && std::ranges::count(bucket_key, part.field, &BinaryColumn::id) > 0;
		return lists_keys ? Predicate() : part;
	});
	ByNumber predicates;
	for (auto &[number, columns] : columns_by_bucket) {
		auto narrowed = make_shared_ptr<Predicate>(without_keys);
		for (idx_t i = 0; i < columns.size(); i++) {
			narrowed->And(Predicate::In(bucket_key[i].id, std::move(columns[i])));
		}
		predicates[number] = std::move(narrowed);
	}
	return predicates;
}

shared_ptr<const Predicate> BucketPredicates::For(PaimonBucket bucket) const {
	static const auto NO_ROW = make_shared_ptr<const Predicate>(Predicate {Predicate::OR});
	if (!keys || bucket.count < 1) {
		return whole;
	}
	const lock_guard<mutex> guard(lock);
	if (!by_count.contains(bucket.count)) {
		by_count[bucket.count] = ShareOut(bucket.count);
	}
	auto &predicates = by_count[bucket.count];
	const auto found = predicates.find(bucket.number);
	return found == predicates.end() ? NO_ROW : found->second;
}

} // namespace keyjoin
