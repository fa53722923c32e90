// The messages of proto/custody/v1 that have a part in more than one call, and the replies. Other requests are anonymous objects.
global using Assets = System.Collections.Generic.Dictionary<string, long>;
global using Changes = System.Collections.Generic.List<(string Name, string? Text)>;
global using Parts = System.Collections.Generic.Dictionary<string, string>;

namespace Custody.Wire;

internal class Reply
{
    public bool Complete { get; set; }
    public Error? Error { get; set; }
}

internal sealed class Error
{
    public string Code { get; set; } = "";
    public string Message { get; set; } = "";
    public string Kind { get; set; } = "";
    public string Id { get; set; } = "";
    public string Holder { get; set; } = "";
    public string Constraint { get; set; } = "";
    public bool Repeat { get; set; }

    public CustodyException ToException() => new(Enum.TryParse(Code.Replace("_", ""), true, out ErrorCode code) ? code : ErrorCode.Other, Message)
    {
        Kind = Kind,
        Id = Id,
        Holder = Holder,
        Constraint = Constraint,
        Repeat = Repeat,
    };
}

internal sealed class Registered : Reply
{
    public string Holder { get; set; } = "";
    public int HeartbeatMs { get; set; }
}

internal sealed class Synced : Reply
{
    public string Cursor { get; set; } = "";
    public List<SessionState> Sessions { get; set; } = [];
    public bool CheckAll { get; set; }
    public Redefinition? Redefinition { get; set; }
    public List<Rules> Rules { get; set; } = [];
}

internal sealed class SessionState
{
    public string Lease { get; set; } = "";
    public string Kind { get; set; } = "";
    public string Id { get; set; } = "";
    public bool Lost { get; set; }
    public bool Wanted { get; set; }
    public bool Mail { get; set; }
}

internal sealed class Record
{
    public string Id { get; set; } = "";
    public long Version { get; set; }
    public string Stamp { get; set; } = "";
    public int Schema { get; set; }
    public Parts Parts { get; set; } = [];
    public string Holder { get; set; } = "";
}

internal class Got : Reply
{
    public Record Record { get; set; } = new();
}

internal sealed class Claimed : Got
{
    public string Lease { get; set; } = "";
    public bool HasMail { get; set; }
    public UniqueFields UniqueFields { get; set; } = new();
    public Rules? Rules { get; set; }
}

internal sealed class Declared : Reply
{
    public Rules? Rules { get; set; }
}

internal sealed class Redefinition
{
    public long Id { get; set; }
    public string Kind { get; set; } = "";
    public UniqueFields UniqueFields { get; set; } = new();
}

internal sealed class UniqueFields
{
    public List<string> Names { get; set; } = [];
    public bool All { get; set; }
}

/// <summary>A page of any listing. Only the list of its own sort has items.</summary>
internal sealed class Page : Reply
{
    public List<Record> Records { get; set; } = [];
    public List<Letter> Letters { get; set; } = [];
    public List<Match> Matches { get; set; } = [];
    public List<Point> Points { get; set; } = [];
    public List<string> Commits { get; set; } = [];
    public string Next { get; set; } = "";
    public string NextUs { get; set; } = "0";
}

internal sealed class Letter
{
    public string Id { get; set; } = "";
    public long SentUs { get; set; }
    public string Value { get; set; } = "";
    public int Schema { get; set; }
}

internal sealed class Match
{
    public string Cursor { get; set; } = "";
    public Record Record { get; set; } = new();
}

internal sealed class Point
{
    public long Version { get; set; }
    public long AtUs { get; set; }
    public string Commit { get; set; } = "";
    public string Name { get; set; } = "";
    public string Server { get; set; } = "";
    public bool Deleted { get; set; }
}

internal sealed class Counted : Reply
{
    public long Count { get; set; }
    public long Rank { get; set; }
}

internal sealed class GotOnce : Reply
{
    public string Result { get; set; } = "";
}

internal sealed class Transaction
{
    public string? RequestId { get; set; }
    public List<Write> Writes { get; } = [];
    public List<Basis> Checks { get; } = [];
    public List<Mail> Sends { get; } = [];
    public List<Mail> Takes { get; } = [];
    public List<Tallied> Mints { get; } = [];
    public List<Tallied> Burns { get; } = [];
    public Once? Once { get; set; }

    /// <summary>Roughly how many characters it takes.</summary>
    public long Size() => Writes.Sum(write => 200 + write.Set.Sum(part => (long)part.Key.Length + part.Value.Length))
        + Sends.Sum(send => 200L + send.Value!.Length) + (200L * (Checks.Count + Takes.Count)) + (Once?.Request.Length ?? 0) + (Once?.Result?.Length ?? 0);
}

internal sealed class Basis
{
    public string? Lease { get; set; }
    public string? Kind { get; set; }
    public string? Id { get; set; }
    public long Version { get; set; }
    public string? Stamp { get; set; }
}

internal sealed class Write(Basis on)
{
    public Basis On { get; } = on;
    public int? Schema { get; set; }
    public Parts Set { get; set; } = [];
    public List<string> Remove { get; set; } = [];
    public bool Release { get; set; }
    public bool Accepted { get; set; }
    public bool Delete { get; set; }
    public Assets? AssetsBefore { get; set; }
    public Assets? AssetsAfter { get; set; }
}

/// <summary>A send or a take.</summary>
internal sealed class Mail(string kind, string id, string mailbox)
{
    public string Kind { get; } = kind;
    public string Id { get; } = id;
    public string Mailbox { get; } = mailbox;
    public string? Value { get; set; }
    public int? Schema { get; set; }
    public string? LetterId { get; set; }
    public Assets? Assets { get; set; }
}

internal sealed class Tallied(string asset, long amount, string reason)
{
    public string Asset { get; } = asset;
    public long Amount { get; } = amount;
    public string Reason { get; } = reason;
}

internal sealed class Once(string key, string request, string? result = null)
{
    public string Key { get; } = key;
    public string Request { get; } = request;
    public string? Result { get; } = result;
}

internal sealed class Committed : Reply
{
    public List<Outcome> Outcomes { get; set; } = [];
}

internal sealed class Outcome
{
    public Error? Error { get; set; }
    public List<Basis> Writes { get; set; } = [];
    public string ReplayedResult { get; set; } = "";
}

internal static class Micros
{
    public static DateTimeOffset ToTime(long micros) => DateTimeOffset.UnixEpoch.AddTicks(micros * 10);

    public static long Of(DateTimeOffset time) => (time - DateTimeOffset.UnixEpoch).Ticks / 10;
}
