package record

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/jsonx"
)

// Items ties a fan-out's items to their numbers, which go into their paths and so into their keys.
// An item's number is its index when it was first listed. It stays with the item's value, wherever that moves.
type Items struct {
	// List is a digest of the whole list as it last stood, and Order has its items' numbers unless those are their indexes.
	List  []byte `json:"list"`
	Order []int  `json:"order,omitempty"`
	// Emptied says that the list has no item left, which an empty Order cannot.
	Emptied bool `json:"emptied,omitempty"`
	// Values has a digest of each number's value, one after the other.
	Values []byte `json:"values"`
	// Members names those that the first list's items had, and Program the build that listed them.
	Members []string `json:"members,omitempty"`
	Program string   `json:"program,omitempty"`
}

const itemDigestBytes = 8

// Items returns what is stored about the fan-out at path. It is zero if nothing is.
func (r Records) Items(path string) (items Items, err error) {
	found, err := r.read(prefixItems+path, &items)
	beyond := func(number int) bool { return number < 0 || number >= items.Count() }
	if found && err == nil && (items.List == nil || slices.ContainsFunc(items.Order, beyond)) {
		err = damaged("record %q is incomplete", prefixItems+path)
	}
	return items, err
}

// Record returns the items as they are stored for the fan-out at path.
func (it Items) Record(path string) Record { return Record{prefixItems + path, jsonx.Must(it)} }

// Count is how many numbers have been given out.
func (it Items) Count() int { return len(it.Values) / itemDigestBytes }

// Len is the length of the list as it last stood.
func (it Items) Len() int {
	if it.Order == nil && !it.Emptied {
		return it.Count()
	}
	return len(it.Order)
}

// Number returns the number of the item at an index of the list.
func (it Items) Number(index int) int {
	if index < len(it.Order) {
		return it.Order[index]
	}
	return index
}

// Index returns where the item with a number stood in the list, or -1.
func (it Items) Index(number int) int {
	if it.Order == nil {
		return number
	}
	return slices.Index(it.Order, number)
}

// Match gives each item of list the number of an earlier item with its value, or else a new number.
// Of equal values, those that are bound are matched first. left has the numbers that no item has any more.
func (it Items) Match(list []json.RawMessage, bound func(number int) bool) (next Items, left []int) {
	whole := sha256.New()
	for _, item := range list {
		whole.Write(binary.AppendUvarint(nil, uint64(len(item))))
		whole.Write(item)
	}
	next = it
	if next.List = whole.Sum(nil)[:itemDigestBytes]; slices.Equal(next.List, it.List) {
		return it, nil
	}
	if it.Count() == 0 {
		next.Members = memberNames(list)
	}
	values, wanted := it.digests(list), map[itemDigest]int{}
	for _, v := range values {
		wanted[v]++
	}
	earlier := map[itemDigest][]int{}
	for _, wantBound := range []bool{true, false} {
		for number := range it.Count() {
			switch v := it.value(number); {
			case bound(number) != wantBound:
			case len(earlier[v]) < wanted[v]:
				earlier[v] = append(earlier[v], number)
			default:
				left = append(left, number)
			}
		}
	}
	for _, numbers := range earlier {
		slices.Sort(numbers)
	}
	next.Order, next.Values, next.Emptied = nil, slices.Clone(it.Values), len(list) == 0 && it.Count() > 0
	for _, v := range values {
		if numbers := earlier[v]; len(numbers) > 0 {
			next.Order, earlier[v] = append(next.Order, numbers[0]), numbers[1:]
		} else {
			next.Order, next.Values = append(next.Order, next.Count()), append(next.Values, v[:]...)
		}
	}
	if it.Count() == 0 {
		next.Order = nil
	}
	return next, left
}

type itemDigest = [itemDigestBytes]byte

func (it Items) value(number int) itemDigest { return itemDigest(it.Values[number*itemDigestBytes:]) }

func digestItem(item []byte) itemDigest {
	sum := sha256.Sum256(jsonx.Essential(item))
	return itemDigest(sum[:])
}

// digests takes an item for an earlier one also if it only has more members, as when its Go type has gained a field.
func (it Items) digests(list []json.RawMessage) []itemDigest {
	known := map[itemDigest]bool{}
	for number := range it.Count() {
		known[it.value(number)] = true
	}
	values := make([]itemDigest, len(list))
	for i, item := range list {
		var members map[string]json.RawMessage
		if values[i] = digestItem(item); known[values[i]] || len(it.Members) == 0 || json.Unmarshal(item, &members) != nil {
			continue
		}
		maps.DeleteFunc(members, func(name string, _ json.RawMessage) bool {
			_, had := slices.BinarySearch(it.Members, name)
			return !had
		})
		if older := digestItem(jsonx.Must(members)); known[older] {
			values[i] = older
		}
	}
	return values
}

// memberNames returns those of a list's objects, in order. It is empty if there are so many that they are data.
func memberNames(list []json.RawMessage) []string {
	const most = 100
	names := map[string]bool{}
	for _, item := range list {
		if item[0] == '{' {
			for name := range gjson.ParseBytes(item).ForEach {
				names[name.Str] = true
			}
		}
		if len(names) > most {
			return nil
		}
	}
	return slices.Sorted(maps.Keys(names))
}
