using Custody.Wire;

namespace Custody;

/// <summary>A record as stored, from which writes are worked out. Parts are never changed in place.</summary>
/// <param name="parts">The record in this client's spelling, so that a part which is only spelled differently is left alone.</param>
/// <param name="schema">The schema number that a write states.</param>
/// <param name="migration">What migrations changed, which goes with the first write.</param>
internal sealed class Stored(Parts parts, int schema, Changes? migration = null)
{
    public Parts Parts { get; } = parts;
    public int Schema { get; } = schema;
    public Changes Migration { get; } = migration ?? [];

    /// <summary>Returns the parts that differ, with null for one that is gone.</summary>
    public static Changes Changes(Parts before, Parts after)
    {
        Changes changes = [];
        foreach (var (name, text) in after)
        {
            if (before.GetValueOrDefault(name) != text) changes.Add((name, text));
        }
        foreach (var name in before.Keys)
        {
            if (!after.ContainsKey(name)) changes.Add((name, null));
        }
        return changes;
    }

    public Stored After(Parts written) => new(written, Schema);

    public Write WriteOf(Basis on, Parts next)
    {
        var write = new Write(on) { Schema = Schema };
        foreach (var (name, text) in Migration.Concat(Changes(Parts, next)))
        {
            write.Set.Remove(name);
            write.Remove.Remove(name);
            if (text is null) write.Remove.Add(name);
            else write.Set[name] = text;
        }
        return write;
    }
}

/// <summary>Turns the values of one kind into parts and back, and runs its migrations and validation.</summary>
internal sealed class Codec<T>(string kind, ISerializer serializer, KindOptions<T> options)
{
    private readonly Action<Fields>[] migrations = [.. options.Migrations];
    private readonly Func<T, string?>? validate = options.Validate;
    private readonly Lazy<HashSet<string>?> known = new(() => serializer.NamesOf(typeof(T))?.ToHashSet());
    private volatile bool divisible = true;

    public int Schema => migrations.Length;

    public bool Validates => validate is not null;

    public Parts Migrate(Parts parts, int from)
    {
        if (from > Schema) throw new InvalidDataException($"it is stored at schema {from}, and this server knows only {Schema}");
        if (from == Schema) return parts;
        var fields = new Fields(serializer, parts);
        foreach (var migrate in migrations.Skip(from)) migrate(fields);
        return fields.Parts;
    }

    public (T Value, Stored Stored) Load(Record record)
    {
        try
        {
            var parts = Migrate(record.Parts, record.Schema);
            var names = known.Value;
            foreach (var stranger in parts.Keys.Where(name => names?.Contains(name) == false))
            {
                if (names!.FirstOrDefault(name => !parts.ContainsKey(name) && name.Equals(stranger, StringComparison.OrdinalIgnoreCase)) is { } twin)
                {
                    throw new InvalidDataException($"it has the member {stranger}, which {typeof(T).Name} spells {twin}");
                }
            }
            var value = Decode(parts.Where(part => names?.Contains(part.Key) != false));
            var migration = parts == record.Parts ? null : Stored.Changes(record.Parts, parts);
            return (value, new(Split(serializer.Write(value)), Schema, migration));
        }
        catch (Exception cause)
        {
            throw CustodyException.About(ErrorCode.Schema, kind, record.Id, $"it cannot be read: {cause.Message}", cause);
        }
    }

    public T Decode(IEnumerable<KeyValuePair<string, string>> parts) => serializer.Read<T>(serializer.Join(parts));

    public Parts Encode(T value) => Encode(value, [], out _);

    /// <summary>Refuses a value unless it reads back the same. The copy is what was read back, and nobody else has seen it.</summary>
    public Parts Encode(T value, Parts before, out T copy)
    {
        var text = serializer.Describe(value);
        var parts = Split(text, before);
        copy = serializer.ReadBack<T>(text);
        if (!ChangesReadBack(Stored.Changes(before, parts), text.Length)) serializer.Verify(text, copy);
        Hidden.Check(value, copy);
        if (Validates) Validate(serializer.Read<T>(text));
        return parts;
    }

    public void Validate(T value)
    {
        if (validate?.Invoke(value) is { } why) throw CustodyException.Invalid($"{kind}: Validate refused it: {why}");
    }

    /// <summary>Reports whether a few small changes read back the same in a record of their own, which spares writing the whole one again.</summary>
    private bool ChangesReadBack(Changes changes, int size)
    {
        if (!divisible || changes.Exists(part => part.Text is null) || 4 * changes.Sum(part => part.Text!.Length) > size) return false;
        try
        {
            var again = Split(serializer.Write(Decode(changes.Select(part => KeyValuePair.Create(part.Name, part.Text!)))));
            return changes.TrueForAll(part => again.GetValueOrDefault(part.Name) == part.Text);
        }
        catch (Exception)
        {
            return divisible = false; // the type has members that it cannot do without
        }
    }

    private Parts Split(string json, Parts? before = null) =>
        serializer.Split(json, before) ?? throw CustodyException.Invalid($"{kind}: a record must be an object, and not null, a list or a plain value");
}
