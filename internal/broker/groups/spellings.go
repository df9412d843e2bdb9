package groups

import (
	"encoding/json"
	"fmt"
	"strconv"
)

// Apache's C++ client writes an enum as its ordinal and a 64-bit number as a string. Apache's broker reads both.

var (
	consumeTypes   = []string{"CONSUME_ACTIVELY", "CONSUME_PASSIVELY", "CONSUME_POP"}
	messageModels  = []string{"BROADCASTING", "CLUSTERING"}
	startingPoints = []string{
		"CONSUME_FROM_LAST_OFFSET", "CONSUME_FROM_LAST_OFFSET_AND_FROM_MIN_WHEN_BOOT_FIRST", "CONSUME_FROM_MIN_OFFSET",
		"CONSUME_FROM_MAX_OFFSET", "CONSUME_FROM_FIRST_OFFSET", "CONSUME_FROM_TIMESTAMP",
	}
)

// An enum is one of RocketMQ's, by name or by ordinal.
type enum struct {
	field string
	names []string
	name  *string
}

func (e *enum) UnmarshalJSON(text []byte) error {
	if text[0] == '"' || string(text) == "null" {
		return json.Unmarshal(text, e.name)
	}
	ordinal, err := strconv.Atoi(string(text))
	if err != nil || ordinal < 0 || ordinal >= len(e.names) {
		return fmt.Errorf("%s is %.40q: it must be a name, or a number from 0 to %d", e.field, text, len(e.names)-1)
	}
	*e.name = e.names[ordinal]
	return nil
}

// UnmarshalJSON takes the mode's names or their ordinals.
func (p *Declaration) UnmarshalJSON(text []byte) error {
	type plain Declaration
	return json.Unmarshal(text, &struct {
		*plain
		Type      enum `json:"consumeType"`
		Model     enum `json:"messageModel"`
		FromWhere enum `json:"consumeFromWhere"`
	}{
		(*plain)(p),
		enum{"consumeType", consumeTypes, &p.Type},
		enum{"messageModel", messageModels, &p.Model},
		enum{"consumeFromWhere", startingPoints, &p.FromWhere},
	})
}

// UnmarshalJSON takes the version with or without quotes.
func (s *Subscription) UnmarshalJSON(text []byte) error {
	type plain Subscription
	spelled := struct {
		*plain
		Version json.Number `json:"subVersion"`
	}{plain: (*plain)(s)}
	err := json.Unmarshal(text, &spelled)
	if err != nil || spelled.Version == "" {
		return err
	}
	if s.Version, err = spelled.Version.Int64(); err != nil {
		return fmt.Errorf("subVersion is %.40q, not a 64-bit integer", spelled.Version)
	}
	return nil
}
