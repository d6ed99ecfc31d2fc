#pragma once

#include "lake/files/predicate.hpp"
#include "lake/paimon/binary_row.hpp"

namespace keyjoin {

struct PaimonBucket {
	bool operator==(const PaimonBucket &) const = default;

	int64_t number = 0;
	//! Among how many the table's bucket key was hashed. It can differ between partitions. 0 if it was not hashed.
	int64_t count = 0;
};

//! Narrows a predicate to the keys that hash to a bucket, so that no file is searched for another bucket's keys:
//!   id IN (1, 2, 3)  ->  bucket 0: id IN (2)    bucket 1: id IN (1, 3)    bucket 2: no row
//! Safe to use from any thread.
class BucketPredicates {
public:
	BucketPredicates(const Predicate &predicate, BinaryLayout bucket_key);

	shared_ptr<const Predicate> For(PaimonBucket bucket) const;

private:
	using ByNumber = std::map<int64_t, shared_ptr<const Predicate>>;
	ByNumber ShareOut(int64_t bucket_count) const;

	const shared_ptr<const Predicate> whole;
	const BinaryLayout bucket_key;
	//! All the values that the bucket key can have. Nothing if they are too many.
	optional<vector<vector<Value>>> keys;
	mutable mutex lock;
	mutable std::map<int64_t, ByNumber> by_count;
};

} // namespace keyjoin
