using System.Globalization;
using System.Numerics;
using System.Text;
using Misfit = (string Path, string Expected);

namespace Custody;

/// <summary>A kind's declared types and index limits, as the server compiles them. docs/protocol.md says how an update is checked against them.</summary>
internal sealed class Rules
{
    public string Id { get; set; } = "";
    public string Kind { get; set; } = "";
    public int Schema { get; set; }
    public List<Shape> Shapes { get; set; } = [];
    public int Root { get; set; }
    public List<string> Required { get; set; } = [];

    /// <summary>Says why a part may not get a value that <see cref="Tree"/> has read, or be removed if that is null.</summary>
    public string? MisfitOf(string name, object? value)
    {
        if (value is null) return Required.Contains(name) ? $"\"{name}\" must be present" : null;
        return Root != 0 && Check(Root, new Dictionary<string, object> { [name] = value }, []) is { } misfit
            ? $"\"{misfit.Path.TrimStart('.')}\" must be {misfit.Expected}"
            : null;
    }

    private static string Fold(string name) => name.Replace("_", "").Replace("-", "").ToLowerInvariant();

    /// <summary><paramref name="keys"/> counts the values that have come to each shape of an index.</summary>
    private Misfit? Check(int number, object value, Dictionary<Shape, int> keys)
    {
        if (number == 0) return null;
        var shape = Shapes[number];
        if (Check(shape.When, value, keys) is not null) return null;
        if (!shape.Fits(value) || !shape.FitsKey(value, keys) || !FitsAny(shape.Any, value, keys)) return ("", shape.Expected);
        foreach (var other in shape.All)
        {
            if (Check(other, value, keys) is { } misfit) return misfit;
        }
        for (var i = 0; value is List<object> items && i < items.Count; i++)
        {
            if (Check(shape.Positions.GetValueOrDefault(i, shape.Items), items[i], keys) is { } misfit) return ($"[{i}]{misfit.Path}", misfit.Expected);
        }
        if (value is not Dictionary<string, object> members) return null;
        foreach (var name in shape.Required)
        {
            if (!members.ContainsKey(name)) return ($".{name}", "present");
        }
        foreach (var (name, member) in members)
        {
            var known = shape.Fields.TryGetValue(name, out var field);
            if (!known && shape.ExactNames && SpellingOf(shape, Fold(name)) is { } spelling) return ($".{name}", $"spelled \"{spelling}\"");
            if (Check(shape.Names, name, keys) is { } misnamed) return ($".{name}", $"named by {misnamed.Expected}");
            if (Check(known ? field : shape.Others, member, keys) is { } misfit) return ($".{name}{misfit.Path}", misfit.Expected);
        }
        return null;
    }

    private static string? SpellingOf(Shape shape, string folded) => shape.Fields.Keys.FirstOrDefault(name => Fold(name) == folded);

    private bool FitsAny(List<int> choices, object value, Dictionary<Shape, int> keys)
    {
        foreach (var choice in choices)
        {
            if (Check(choice, value, keys) is null) return true;
        }
        return choices.Count == 0;
    }
}

/// <summary>What is asked of one value. custody.proto defines each field.</summary>
internal sealed class Shape
{
    private static readonly CultureInfo Invariant = CultureInfo.InvariantCulture;

    public string Expected { get; set; } = "";
    public int When { get; set; }
    public List<string> Sorts { get; set; } = [];
    public List<int> All { get; set; } = [];
    public List<int> Any { get; set; } = [];
    public string Least { get; set; } = "";
    public string Most { get; set; } = "";
    public List<int> Length { get; set; } = [];
    public List<string> Choices { get; set; } = [];
    public List<TextState> States { get; set; } = [];
    public Dictionary<int, int> Positions { get; set; } = [];
    public int Items { get; set; }
    public Dictionary<string, int> Fields { get; set; } = [];
    public int Others { get; set; }
    public int Names { get; set; }
    public List<string> Required { get; set; } = [];
    public bool ExactNames { get; set; }
    public KeyLimit? Key { get; set; }

    public bool Fits(object value) => value switch
    {
        Word { Text: "null" or "true" or "false" } word => Is(word.Text),
        Word number => Sorts.Contains("integer") ? Integer(number.Text) is { } whole && Within(whole, bound => Integer(bound)!.Value) : Is("number") && Within(Float(number.Text), Float),
        string text => Is("string") && (Length.Count == 0 || Counts(text.Count(c => !char.IsLowSurrogate(c)))) && (Choices.Count == 0 || Choices.Contains(text)) && Accepts(text),
        List<object> items => Is("array") && Counts(items.Count),
        _ => Is("object") && Counts(((Dictionary<string, object>)value).Count),
    };

    public bool FitsKey(object value, Dictionary<Shape, int> keys) => Key is null || (value as string ?? (value as Word)?.Text) is not { } text || value is Word { Text: "null" }
        || ((keys[this] = keys.GetValueOrDefault(this) + 1) <= Key.Values && Key.SizeOf(text) <= Key.Bytes);

    private static double Float(string number) => double.TryParse(number, NumberStyles.Float, Invariant, out var value) ? value : double.PositiveInfinity;

    /// <summary>The test of its size keeps a huge exponent from being multiplied out.</summary>
    private static BigInteger? Integer(string number) => long.TryParse(number, NumberStyles.AllowLeadingSign, Invariant, out var plain) ? plain
        : double.IsFinite(Float(number)) && BigInteger.TryParse(number, NumberStyles.Float, Invariant, out var exact) ? exact : (BigInteger?)null;

    private bool Is(string sort) => Sorts.Count == 0 || Sorts.Contains(sort);

    private bool Counts(int count) => Length.Count == 0 || (count >= Length[0] && count <= Length[1]);

    private bool Within<T>(T number, Func<string, T> parse) where T : IComparable<T> =>
        (Least == "" || number.CompareTo(parse(Least)) >= 0) && (Most == "" || number.CompareTo(parse(Most)) <= 0);

    private bool Accepts(string text)
    {
        if (States.Count == 0) return true;
        var state = States[0];
        for (var i = 0; i < text.Length; i += char.IsHighSurrogate(text[i]) ? 2 : 1)
        {
            var (point, moves, move) = (char.ConvertToUtf32(text, i), state.Moves, 0);
            while (move < moves.Count && (point < moves[move] || point > moves[move + 1])) move += 3;
            if (move == moves.Count) return false;
            state = States[moves[move + 2]];
        }
        return state.Accepts;
    }
}

internal sealed class TextState
{
    public bool Accepts { get; set; }
    public List<int> Moves { get; set; } = [];
}

internal sealed class KeyLimit
{
    /// <summary>With invariant globalization, as in slim containers, .NET leaves text as it is. Mono's tables are incomplete.</summary>
    private static readonly bool Normalizes = "\ufdfa".Normalize(NormalizationForm.FormKD).Length == 18;

    public int Bytes { get; set; }
    public bool Fold { get; set; }
    public int Values { get; set; }

    public int SizeOf(string text)
    {
        // .NET refuses to normalize U+FFFE, which stands for itself.
        if (Fold && Normalizes) text = text.Replace('\ufffe', '\ufffd').Normalize(NormalizationForm.FormKD).ToLowerInvariant();
        return text.Count(c => c < 2) + (Fold && !Normalizes ? text.Sum(MostBytes) : Encoding.UTF8.GetByteCount(text));
    }

    /// <summary>The most that a UTF-16 unit can take once it is folded.</summary>
    private static int MostBytes(char c) => c switch
    {
        < '\u0080' => 1,
        < '\u0800' or (>= '\ud800' and <= '\udfff') => 6,
        >= '\u4e00' and <= '\u9fff' => 3,
        '\ufdfa' => 33,
        '\u2057' or '\u2a0c' or '\ufdfb' or (>= '\u3200' and <= '\u33ff') => 18,
        _ => 9,
    };
}
