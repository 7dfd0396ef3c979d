// Drives sarama.
package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	. "drivers/driver"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

type client struct{}

var brokers = []string{Address}

func main() { Run(client{}) }

func settings() *sarama.Config {
	config := sarama.NewConfig()
	config.ClientID = "driver"
	if Mode == "newest" {
		config.Version = sarama.MaxVersion
	}
	if tls := TLS(); tls != nil {
		config.Net.TLS.Enable, config.Net.TLS.Config = true, tls
		login := &config.Net.SASL
		login.Enable, login.Mechanism, login.User, login.Password = true, sarama.SASLTypeSCRAMSHA512, User, Password
		login.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &conversation{} }
	}
	return config
}

// sarama leaves SCRAM's arithmetic to its user.
type conversation struct {
	session sasl.Session
	first   []byte
	done    bool
}

func (c *conversation) Begin(user, password, _ string) (err error) {
	mechanism := scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	c.session, c.first, err = mechanism.Authenticate(context.Background(), "")
	return err
}

func (c *conversation) Step(challenge string) (string, error) {
	if challenge == "" {
		return string(c.first), nil
	}
	done, answer, err := c.session.Challenge([]byte(challenge))
	c.done = done
	return string(answer), err
}

func (c *conversation) Done() bool { return c.done }

func (client) Produce(topic, codec string, idempotent bool, records [][]string) {
	config := settings()
	config.Producer.Return.Successes = true
	Check(config.Producer.Compression.UnmarshalText([]byte(codec)))
	if idempotent {
		config.Producer.Idempotent = true
		config.Producer.RequiredAcks = sarama.WaitForAll
		config.Net.MaxOpenRequests = 1
	}
	producer := Must(sarama.NewSyncProducer(brokers, config))
	var batch []*sarama.ProducerMessage
	for _, fields := range records {
		batch = append(batch, &sarama.ProducerMessage{
			Topic:   topic,
			Key:     sarama.StringEncoder(fields[0]),
			Value:   sarama.StringEncoder(fields[1]),
			Headers: []sarama.RecordHeader{{Key: []byte(fields[2]), Value: []byte(fields[3])}},
		})
	}
	Check(producer.SendMessages(batch))
	Check(producer.Close())
}

type member struct {
	topic  string
	finish context.CancelFunc
	turn   sync.Mutex // Each partition has a goroutine of its own.
	left   int
}

func (m *member) Setup(session sarama.ConsumerGroupSession) error {
	fmt.Println("assigned", Numbers(session.Claims()[m.topic]))
	return nil
}

func (m *member) Cleanup(session sarama.ConsumerGroupSession) error {
	fmt.Println("revoked", Numbers(session.Claims()[m.topic]))
	return nil
}

func (m *member) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for record := range claim.Messages() {
		m.handle(session, record)
	}
	return nil
}

func (m *member) handle(session sarama.ConsumerGroupSession, record *sarama.ConsumerMessage) {
	m.turn.Lock()
	defer m.turn.Unlock()
	if m.left == 0 {
		return
	}
	header := record.Headers[0]
	fmt.Printf("record %d %d %s,%s,%s,%s\n",
		record.Partition, record.Offset, record.Key, record.Value, header.Key, header.Value)
	session.MarkMessage(record, "")
	session.Commit()
	if m.left--; m.left == 0 {
		m.finish()
	}
}

func (client) Consume(ctx context.Context, topic, group string, limit int) {
	config := settings()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false
	// sarama has one connection to each broker, so each commit waits for the fetch ahead of it.
	config.Consumer.MaxWaitTime = 20 * time.Millisecond
	consumer := Must(sarama.NewConsumerGroup(brokers, group, config))
	ctx, finish := context.WithCancel(ctx)
	defer finish()
	handler := &member{topic: topic, finish: finish, left: limit}
	for ctx.Err() == nil {
		if err := consumer.Consume(ctx, []string{topic}, handler); ctx.Err() == nil {
			Check(err)
		}
	}
	Check(consumer.Close())
}

func (client) Administer(command, subject string, rest []string) {
	admin := Must(sarama.NewClusterAdmin(brokers, settings()))
	switch command {
	case "create":
		entries := map[string]*string{rest[1]: &rest[2]}
		detail := sarama.TopicDetail{NumPartitions: Number(rest[0]), ReplicationFactor: 1, ConfigEntries: entries}
		Check(admin.CreateTopic(subject, &detail, false))
	case "partitions":
		for _, each := range Must(admin.DescribeTopics([]string{subject}))[0].Partitions {
			fmt.Println(each.ID, each.Leader)
		}
	case "settings":
		resources := []*sarama.ConfigResource{{Type: sarama.TopicResource, Name: subject}}
		for _, entry := range Must(admin.DescribeConfigs(resources, sarama.DescribeConfigsOptions{}))[0].Configs {
			fmt.Println(entry.Name, entry.Value)
		}
	case "alter":
		changes := map[string]sarama.IncrementalAlterConfigsEntry{
			rest[0]: {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: &rest[1]},
		}
		Check(admin.IncrementalAlterConfig(sarama.TopicResource, subject, changes, false))
	case "grow":
		Check(admin.CreatePartitions(subject, Number(rest[0]), nil, false))
	case "delete":
		Check(admin.DeleteTopic(subject))
	case "groups":
		for group := range Must(admin.ListConsumerGroups()) {
			fmt.Println(group)
		}
	case "members":
		group := Must(admin.DescribeConsumerGroups([]string{subject}))[0]
		for _, member := range group.Members {
			if assignment := Must(member.GetMemberAssignment()); assignment != nil {
				for _, owned := range assignment.Topics {
					fmt.Println(group.State, member.ClientId, Numbers(owned))
				}
			}
		}
	case "offsets":
		for partition, committed := range Must(admin.ListConsumerGroupOffsets(subject, nil)).Blocks[rest[0]] {
			fmt.Println(partition, committed.Offset)
		}
	case "delete-group":
		Check(admin.DeleteConsumerGroup(subject))
	default:
		panic(command)
	}
	Check(admin.Close())
}
