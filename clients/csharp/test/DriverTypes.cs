namespace Custody.Tests;

internal sealed class Command
{
    public long Id { get; set; }
    public string Op { get; set; } = "";
    public long In { get; set; }
    public List<string> Urls { get; set; } = [];
    public string? Token { get; set; }
    public string Name { get; set; } = "";
    public long LeaseMs { get; set; }
    public long AutosaveMs { get; set; }
    public long GraceMs { get; set; }
    public long PatienceMs { get; set; }
    public string? Ca { get; set; }
    public string Kind { get; set; } = "";
    public string Record { get; set; } = "";
    public Account? Value { get; set; }
    public bool Keep { get; set; }
    public long Snapshot { get; set; }
    public bool Wait { get; set; }
    public long Session { get; set; }
    public long Stamp { get; set; }
    public List<long> Sessions { get; set; } = [];
    public string? Key { get; set; }
    public long Of { get; set; }
    public string? Letter { get; set; }
    public long Amount { get; set; }
    public long Result { get; set; }
    public bool Code { get; set; }
    public bool Detach { get; set; }
    public string Field { get; set; } = "";
    public string? Json { get; set; }
}

internal sealed class Reply
{
    public long Id { get; set; }
    public string? Event { get; set; }
    public string? Error { get; set; }
    public string? Message { get; set; }
    public Purses? Value { get; set; }
    public object? Values { get; set; }
    public List<string>? Ids { get; set; }
    public long Result { get; set; }
}

internal abstract class Purses
{
    public long Stamp { get; set; }
    public long Purse { get; set; }
    public long Stash { get; set; }
    public List<long>? Bag { get; set; }
    public List<long>? Worn { get; set; }
}

internal sealed class Veteran : Purses;

internal sealed class Account : Purses, IHoldings
{
    public void Assets(Tally tally)
    {
        tally.Add("gold", Purse + Stash);
        foreach (var item in (Bag ?? []).Concat(Worn ?? [])) tally.Add($"item/{item}", 1);
    }
}

internal sealed class Roster
{
    public int Number { get; set; }
}

internal sealed class Sample
{
    public long Int;
    public ulong Uint;
    public double Float;
    public string Text = "";
    public bool Flag;
    public DateTimeOffset Time;
    public TimeSpan Duration;
    public byte[]? Bytes;
    public List<long> List = [];
    public Dictionary<string, long>? Map;
    public long? Optional;
    public Inner? Inner;
}

internal sealed class Inner
{
    public long Count { get; set; }

#if NET
    [System.Text.Json.Serialization.JsonExtensionData]
#endif
    [Newtonsoft.Json.JsonExtensionData]
    public Dictionary<string, object>? Unknown { get; set; }
}
