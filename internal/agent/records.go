package agent

import (
	"context"
	"errors"
	"fmt"

	"hpcanary/internal/lib/ledger"
)

func validateQuery(query ledger.Query) error {
	if query.From <= 0 || query.From%ledger.Hour != 0 || query.Seconds() == 0 || query.Seconds() > ledger.Hour || len(query.Salt) < 16 {
		return errors.New("a query of the records needs a salt, and at most one hour from its start")
	}
	return nil
}

func (s *server) readRecords(ctx context.Context, reply *Reply) error {
	_, env, err := s.openBatch(ctx)
	if err != nil {
		return err
	}
	dialect, _ := s.dialect() // openBatch has found it
	if dialect.Records == nil {
		return fmt.Errorf("the records of %s cannot be read", dialect.Name)
	}
	reply.Records, err = dialect.Records(ctx, s.batchHost(env), *s.Records)
	return err
}
